"""Takes the orders that platform servers give to run a process."""

from dataclasses import dataclass, replace

from trunkline_common.model.kinds.servers import Server
from trunkline_common.model.packages.entry_points import runnable
from trunkline_common.model.run_requests import PERMISSIONS, START, RunRequest
from trunkline_common.protocol.endpoint import Endpoint, Request, Response, Stream
from trunkline_common.protocol.results import Result
from trunkline_common.service.node import Node
from trunkline_policy import access
from trunkline_runtime import wire
from trunkline_runtime.tunnel.reach import Reach

from ..backend import Backend
from ..ledger import Ledger
from ..recipe import Recipes
from ..settings import JobsSettings
from .agentic import AgenticRuns
from .function import command_for, run_function
from .rpa import run_on_robot
from .run import Run

_AGENTIC_TIMEOUT = 86400.0


class Processes:
    def __init__(self, node: Node, settings: JobsSettings, recipes: Recipes, backend: Backend, ledger: Ledger) -> None:
        self._node, self._recipes, self._backend, self._ledger = node, recipes, backend, ledger
        self._reach = Reach(node)
        self._agentic = AgenticRuns(node, settings, self._execute)

    def start(self) -> None:
        node, agentic = self._node, self._agentic
        node.presence.on_death(self._on_death)
        node.catalog.watch(agentic.follow_catalog)
        node.tasks.run_forever("process state", agentic.keep_stored())
        node.tasks.spawn(agentic.look_for_orphans())
        node.tasks.every(30, agentic.look_for_orphans)
        node.tasks.every(600, agentic.expire)

    def _on_death(self, instance: str) -> None:
        if instance.startswith(f"{self._node.name}-"):
            self._node.tasks.spawn(self._agentic.close_orphans(instance))

    async def drain(self) -> None:
        await self._agentic.drain()

    async def stop(self) -> None:
        await self._agentic.stop()

    def endpoint(self, server: Server) -> Endpoint:
        return _Orders(self, server)

    async def take(self, server: Server, request: Request, stream: Stream) -> Response:
        message, caller = request.message, request.caller
        assert message and caller, "only the proxy service sends a platform server's calls here"
        order = RunRequest.model_validate(message.field("params"))
        access.require(self._node.catalog, caller, order.folder, *PERMISSIONS)
        target = runnable(self._node.catalog, order.folder, order.process)
        command = command_for(target.entry.function) if target.entry.function else []
        recipe = self._recipes.for_process(order.folder, order.process, command)
        limit = target.process.spec.timeout or (_AGENTIC_TIMEOUT if target.type == "agentic" else recipe.limits.job)
        env = {"TRACEPARENT": request.headers["traceparent"]} | recipe.env
        recipe = replace(recipe, env=env, limits=replace(recipe.limits, job=limit))
        run = Run(server, target, recipe, order.arguments, caller, wire.trace_of(request.headers), stream)
        if message.method == START:
            await self._agentic.start(order.run_id, run)
            return Response(200, wire.result_for(message, {}))
        return Response(200, wire.result_for(message, await self._execute(run)))

    async def _execute(self, run: Run) -> Result:
        if run.runnable.type == "rpa":
            return await run_on_robot(self._reach, self._ledger, run)
        return await run_function(self._backend, run)


@dataclass(frozen=True)
class _Orders:
    processes: Processes
    server: Server

    async def handle(self, request: Request, stream: Stream) -> Response:
        return await self.processes.take(self.server, request, stream)
