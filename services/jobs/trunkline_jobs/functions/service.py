"""Serves the requests of platform servers to run a process."""

from dataclasses import dataclass, replace

from trunkline_common.model.kinds.servers import Server
from trunkline_common.model.packages.entry_points import runnable
from trunkline_common.model.run_requests import PERMISSIONS, START, RunRequest
from trunkline_common.protocol.endpoint import Request, Response, Stream
from trunkline_common.protocol.results import Result
from trunkline_common.service.node import Node
from trunkline_policy import access
from trunkline_runtime import rpc
from trunkline_runtime.tunnel.relay_client import RelayClient

from .. import orphans
from ..backend import Backend
from ..config import JobConfigs
from ..registry import JobRegistry
from ..settings import JobsSettings
from .agentic import WORKING_INSTANCES, AgenticRuns
from .function import command_for, run_function
from .rpa import run_on_robot
from .run import ProcessRun

_AGENTIC_SECONDS = 86400.0
_EXPIRE_SECONDS = 600


class ProcessRunner:
    def __init__(
        self, node: Node, settings: JobsSettings, configs: JobConfigs, backend: Backend, registry: JobRegistry
    ) -> None:
        self._node, self._configs, self._backend, self._registry = node, configs, backend, registry
        self._relays = RelayClient(node)
        self.agentic = AgenticRuns(node, settings, self._execute)

    def start(self) -> None:
        node, agentic = self._node, self.agentic
        orphans.on_peer_death(node, agentic.close_orphans)
        node.catalog.watch(agentic.follow_catalog)  # not ignoring `BOOKKEEPING`: revocations and groups end runs
        node.tasks.run_forever("process state", agentic.keep_stored())
        orphans.watch_instances(node, WORKING_INSTANCES)
        node.tasks.every(_EXPIRE_SECONDS, agentic.expire)

    async def handle(self, server: Server, request: Request, stream: Stream) -> Response:
        message, caller = request.message, request.caller
        assert message and caller, "only the proxy service sends a platform server's calls here"
        wanted = RunRequest.model_validate(message.field("params"))
        access.require(self._node.catalog, caller, wanted.folder, *PERMISSIONS)
        target = runnable(self._node.catalog, wanted.folder, wanted.process)
        command = command_for(target.entry.function) if target.entry.function else []
        config = self._configs.for_process(wanted.folder, wanted.process, command)
        limit = target.process.spec.timeout or (_AGENTIC_SECONDS if target.type == "agentic" else config.limits.job)
        env = {"TRACEPARENT": request.headers["traceparent"]} | config.env
        config = replace(config, env=env, limits=replace(config.limits, job=limit))
        run = ProcessRun(server, target, config, wanted.arguments, caller, rpc.trace_of(request.headers), stream)
        if message.method == START:
            await self.agentic.start(wanted.run_id, run)
            return Response(200, rpc.result_for(message, {}))
        return Response(200, rpc.result_for(message, await self._execute(run)))

    async def _execute(self, run: ProcessRun) -> Result:
        if run.runnable.type == "rpa":
            return await run_on_robot(self._relays, self._registry, run)
        return await run_function(self._backend, run)


@dataclass(frozen=True)
class RunEndpoint:
    processes: ProcessRunner
    server: Server

    async def handle(self, request: Request, stream: Stream) -> Response:
        return await self.processes.handle(self.server, request, stream)
