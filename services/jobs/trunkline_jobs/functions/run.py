"""One run of a process, as a job of the backend or on a robot."""

import math
from dataclasses import dataclass
from typing import Any

from trunkline_common.base.errors import REPLY_TOO_LARGE, Failure
from trunkline_common.base.units import format_duration, format_size
from trunkline_common.model.kinds.servers import Server
from trunkline_common.model.packages.entry_points import Runnable
from trunkline_common.model.run_requests import JOB_KEY
from trunkline_common.protocol import rawjson
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.endpoint import Stream
from trunkline_common.protocol.message import Message
from trunkline_common.protocol.results import Result, output, tool_error
from trunkline_runtime import rpc
from trunkline_runtime.process.lifetime import JOB_ENDED, JOB_TIMEOUT

from ..config import JobConfig
from ..job import Job

_MAX_TEXT_LENGTH = 4000
_MAX_DEPTH = 100


@dataclass
class ProcessRun:
    """Progress and log records go to `stream`, without the job's secrets."""

    server: Server
    runnable: Runnable
    config: JobConfig
    arguments: dict[str, Any]
    caller: Caller
    trace: dict[str, str]
    stream: Stream
    job: Job | None = None
    _last_progress: float = -math.inf

    async def progress(self, job: Job, done: Any, total: Any, text: Any) -> None:
        if _is_number(done) and done > self._last_progress:  # the protocol demands that it rise
            self._last_progress = done
            params = {"progress": done} | ({"total": total} if _is_number(total) else {})
            params |= {} if text is None else {"message": _masked(job, text)}
            await self.stream.send(Message.build(method=rpc.PROGRESS, params=params))

    async def log(self, job: Job, level: Any, text: Any) -> None:
        for line in str(text).splitlines():
            job.log.add(f"{str(level).upper()} {line}".encode(errors="replace"))
        params = {"level": level, "logger": self.config.name, "data": _masked(job, text)}
        await self.stream.send(Message.build(method=rpc.LOG, params=params))

    def result(self, job: Job, answer: dict[str, Any]) -> Result:
        """`answer` has an `output` or an `error`."""
        meta = {"_meta": {JOB_KEY: job.id}}
        if "output" not in answer:
            return tool_error(_masked(job, answer["error"])) | meta
        encoded = rawjson.encode(answer["output"])
        if len(encoded) > self.max_output or rawjson.deeper_than(encoded, _MAX_DEPTH):
            raise self.too_large(job)
        return output(answer["output"]) | meta

    @property
    def max_output(self) -> int:
        """A result holds the output twice: as structured content, and escaped as text."""
        return self.config.limits.message // 4

    def too_large(self, job: Job) -> Failure:
        text = f"The process's output is over {format_size(self.max_output)}, or nested over {_MAX_DEPTH} deep."
        return Failure(REPLY_TOO_LARGE, text, data={"jobId": job.id})

    def overdue(self, job: Job) -> Failure:
        text = f"The process passed its limit of {format_duration(self.config.limits.job)}."
        return Failure(JOB_TIMEOUT, text, data=job.details(self.caller))

    def stopped(self, job: Job) -> Failure:
        return Failure(JOB_ENDED, "The job was stopped.", data=job.details(self.caller))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _masked(job: Job, text: Any) -> str:
    return job.log.mask(str(text))[:_MAX_TEXT_LENGTH]
