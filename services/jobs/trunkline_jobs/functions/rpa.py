"""Hands an RPA workflow to a robot, and keeps the job's record and log here."""

import asyncio

from trunkline_common.base.errors import BAD_REPLY, Failure, Refusal
from trunkline_common.model.run_requests import RUN, RobotJob, robots_of
from trunkline_common.protocol.endpoint import Request
from trunkline_common.protocol.events import owner_of
from trunkline_common.protocol.message import Message
from trunkline_common.protocol.results import Result
from trunkline_common.protocol.tunnels import NOT_CONNECTED
from trunkline_common.store.jobs import JobEnding
from trunkline_runtime import rpc
from trunkline_runtime.tunnel.relay_client import RelayClient

from ..job import Job
from ..registry import JobRegistry
from .run import ProcessRun


async def run_on_robot(relays: RelayClient, registry: JobRegistry, run: ProcessRun) -> Result:
    """The process's variables are not sent: only the robot's own file sets the environment of its commands."""
    name, package = run.config.name, run.runnable.package.spec
    group = robots_of(run.config.folder, name)
    if not relays.connected(group):
        raise Refusal(NOT_CONNECTED, f"No robot that runs the process {name} is connected. Start `trunkline robot`.")
    job = run.job = await registry.admit(run.config, run.caller)
    ending: JobEnding = "closed"
    exit_code = None
    try:
        robot_job = RobotJob(
            id=job.id,
            process=name,
            package=package.name,
            version=package.version,
            entry=run.runnable.entry_name,
            arguments=run.arguments,
        )
        message = Message.build(id=1, method=RUN, params=dict(robot_job))
        request = Request("POST", message, owner_of(run.server.uid, run.caller.starter or run.caller), run.trace)
        async with asyncio.timeout(run.config.limits.job):
            response = await job.unless_stopped(relays.endpoint(group).handle(request, _RobotStream(run, job)))
        answer = rpc.as_object(response.message and response.message.field("result"))
        if "output" not in answer and "error" not in answer:
            raise Failure(BAD_REPLY, "The robot gave neither output nor an error.")
        ending, code = "exited", answer.get("exitCode")
        exit_code = code if type(code) is int and abs(code) < 2**31 else None
        return run.result(job, answer)
    except TimeoutError:
        ending = "job_limit"
        raise run.overdue(job) from None
    except Failure as failure:
        if job.stop_asked.done():
            raise run.stopped(job) from None
        ending = "failed_to_start" if failure.outcome == "not_started" else "lost"
        job.log.add(str(failure).encode(errors="replace"))
        failure.data |= {"jobId": job.id}
        raise
    finally:
        job.end(ending, exit_code)


class _RobotStream:
    """The `Stream` of a robot's job. The robot opens it when the job's turn has come."""

    def __init__(self, run: ProcessRun, job: Job) -> None:
        self._run, self._job = run, job

    def open(self, session: str | None = None) -> None:
        if self._job.state == "starting":
            self._job.run(self._run.caller)

    async def send(self, message: Message) -> None:
        if message.method == rpc.PROGRESS:
            await self._run.progress(self._job, *map(message.param, ("progress", "total", "message")))
        else:
            await self._run.log(self._job, "info", message.param("data"))
