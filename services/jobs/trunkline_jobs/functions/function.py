"""Runs a Python function as a job of the backend."""

import asyncio
from contextlib import suppress
from importlib.resources import files
from typing import Any

from trunkline_common.base.errors import Failure
from trunkline_common.protocol import rawjson
from trunkline_common.protocol.results import Result
from trunkline_runtime import rpc
from trunkline_runtime.process.framing import LineSplitter
from trunkline_runtime.process.launcher import Ending
from trunkline_runtime.process.lifetime import SERVER_EXITED

from ..backend import Backend, JobProcess
from .run import ProcessRun

_RUNNER = files(__package__).joinpath("runner.py").read_text(encoding="utf-8")


def command_for(function: str) -> list[str]:
    return ["python", "-c", _RUNNER, function]


async def run_function(backend: Backend, run: ProcessRun) -> Result:
    process = await backend.launch(run.config, run.caller)
    job = run.job = process.job
    ending: Ending = "closed"
    answer = None
    try:
        async with asyncio.timeout(run.config.limits.job):
            process.stdin.write(rawjson.encode(run.arguments) + b"\n")
            answer = await _read_answer(process, run)
        ending = "exited"
    except TimeoutError:
        ending = "job_limit"
        raise run.overdue(job) from None
    except Failure:
        ending = "too_large"
        raise
    finally:
        await process.stop(ending)
    if answer is not None:
        return run.result(job, answer)
    if job.stop_asked.done():
        raise run.stopped(job)
    raise Failure(SERVER_EXITED, "The process ended without an answer.", data=process.details(run.caller))


async def _read_answer(process: JobProcess, run: ProcessRun) -> dict[str, Any] | None:
    """The runner's last line, or None if it ends without one."""
    job, splitter = process.job, LineSplitter(run.config.limits.message)
    while chunk := await process.stdout.read(2**16):
        lines = splitter.feed(chunk)
        if splitter.overflowed:
            raise run.too_large(job)
        for line in lines:
            event = {}
            with suppress(ValueError, RecursionError):
                event = rpc.as_object(rawjson.value(line))
            if "output" in event or "error" in event:
                return event
            if "progress" in event:
                await run.progress(job, event["progress"], event.get("total"), event.get("message"))
            elif "log" in event:
                await run.log(job, event.get("level"), event["log"])
            else:
                process.log(line)
        await asyncio.sleep(0)  # a flood of output must not block the event loop
    return None
