"""Processes as tools. The jobs service runs them."""

import secrets
from collections.abc import Sequence

from trunkline_common.base.errors import INTERNAL, Failure
from trunkline_common.model.packages.entry_points import runnable
from trunkline_common.model.resource import Scope
from trunkline_common.model.run_requests import PERMISSIONS, RUN, START, RunRequest
from trunkline_common.protocol.endpoint import Request
from trunkline_common.protocol.message import Message
from trunkline_common.service.node import Node
from trunkline_policy import access
from trunkline_runtime import wire
from trunkline_runtime.bridge.shapes import reaches

from . import handles, tasks
from .direct_client import DirectCallClient
from .stored_runs import StoredRuns
from .targets import Artifact, Invocation, Result


class Processes:
    """A `Target`."""

    permissions = PERMISSIONS

    def __init__(self, node: Node, runs: StoredRuns) -> None:
        self._node, self._runs = node, runs
        self._jobs = DirectCallClient(node, "jobs")

    async def describe(self, folder: Scope, name: str) -> Artifact | None:
        found = runnable(self._node.catalog, folder, name)
        entry, agentic = found.entry, found.type == "agentic"
        output = handles.or_handle(entry.output) if agentic and entry.output else entry.output
        description = entry.description or found.package.spec.description
        return Artifact(description, entry.input, output, long_running=agentic, parses_formats=found.type != "rpa")

    async def members(self, folder: Scope, name: str) -> Sequence[str]:
        return ()

    async def call(self, invocation: Invocation) -> Result:
        if runnable(self._node.catalog, invocation.folder, invocation.name).type != "agentic":
            return await self._order(invocation, RUN)
        run_id, as_task = secrets.token_hex(16), tasks.declared_by(invocation.message)
        started = False
        try:
            await self._order(invocation, START, run_id)
            started = True
            run = await self._runs.wait(invocation, run_id, 0 if as_task else invocation.server.spec.wait)
            if run is None:
                raise Failure(INTERNAL, "The process started, but its record cannot be read.")
        except Failure as failure:
            if started or failure.outcome == "unknown":
                failure.outcome, failure.data["handle"] = "unknown", run_id
            raise
        if as_task:
            return tasks.created(run)
        if run.status == "failed":
            raise run.failure()
        return handles.result_of(run)

    async def _order(self, call: Invocation, method: str, run_id: str = "") -> Result:
        order = RunRequest(folder=call.folder, process=call.name, arguments=call.arguments, run_id=run_id)
        message = Message.build(id=1, method=method, params=dict(order))
        request = Request("POST", message, call.request.owner, wire.trace_of(call.request.headers), caller=call.caller)
        jobs = await self._jobs.to(call.server)
        response = await jobs.handle(request, _Reports(call, self._may_read_log(call)))
        assert response.message
        return wire.as_object(response.message.field("result"))

    def _may_read_log(self, call: Invocation) -> bool:
        try:
            access.require(self._node.catalog, call.caller, call.folder, "Logs.View")
        except Failure:
            return False
        return True


class _Reports:
    """A `Stream` that passes on what the client asked for and may see."""

    def __init__(self, call: Invocation, may_read_log: bool) -> None:
        self._call = call
        self._level = call.message.meta_value(wire.LOG_LEVEL_KEY) if may_read_log else None

    def open(self, session: str | None = None) -> None:
        return

    async def send(self, message: Message) -> None:
        if message.method == wire.PROGRESS:
            await self._call.progress(*map(message.param, ("progress", "total", "message")))
        elif reaches(message.param("level"), self._level):
            await self._call.stream.send(message)
