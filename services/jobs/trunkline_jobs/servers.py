"""Keeps each server's jobs in step with the catalog."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from trunkline_common.base.errors import SERVER_NOT_FOUND, SESSION_NOT_FOUND, Failure, Refusal
from trunkline_common.model.kinds.hosted import HostedServer
from trunkline_common.model.resource import Scope
from trunkline_common.protocol.endpoint import Request, Response, Stream
from trunkline_common.protocol.redaction import Redactor
from trunkline_common.service.node import Node

from .backend import Backend, ServerJobs
from .per_caller import PerCaller, PerGrant
from .recipe import Recipe, Recipes


@dataclass(frozen=True)
class _Current:
    recipe: Recipe
    jobs: ServerJobs


class Server:
    """An `Endpoint`. New work gets the present recipe; an open session stays with the one that it began on."""

    def __init__(self, uid: str, node: Node, recipes: Recipes, backend: Backend) -> None:
        self._uid, self._node, self._recipes, self._backend = uid, node, recipes, backend
        self._current: _Current | None = None
        self._retired: list[ServerJobs] = []
        self._redactor = Redactor()

    @property
    def all_jobs(self) -> list[ServerJobs]:
        return [self._current.jobs, *self._retired] if self._current else self._retired

    async def handle(self, request: Request, stream: Stream) -> Response:
        if request.session is None:
            jobs: ServerJobs | None = self._asker(request) or self.open()
        else:
            jobs = next((jobs for jobs in self.all_jobs if jobs.has_session(request.session)), None)
        if jobs is None:
            raise Refusal(SESSION_NOT_FOUND, "The session's job has ended. Initialize again.")
        return await self._redactor.handle(jobs, request, stream)

    def _asker(self, request: Request) -> ServerJobs | None:
        """A call that awaits this answer may have outlasted its recipe."""
        if request.message and "requestState" in request.message.params:
            return next((jobs for jobs in self._retired if request.owner in jobs.holds()), None)
        return None

    def open(self) -> ServerJobs:
        if self._current and self._current.recipe.mounted:
            self.review()
        if self._current is None:
            recipe = self._recipe()
            earlier = self._redactor.secrets if self._retired else frozenset()  # open sessions still hold those
            self._redactor = Redactor(recipe.withheld | earlier)
            serve = partial(self._backend.serve, recipe, self._node.presence.beat)
            jobs = PerCaller(serve, self._node.tasks.spawn) if recipe.url else serve()
            self._current = _Current(recipe, PerGrant(jobs) if recipe.gets_token else jobs)
        return self._current.jobs

    def review(self) -> None:
        """Retire jobs that no longer match the catalog."""
        for jobs in [jobs for jobs in self._retired if jobs.empty and not jobs.holds()]:
            self._retired.remove(jobs)
            self._node.tasks.spawn(jobs.close())
        try:
            if self._current is None or self._current.recipe == self._recipe():
                return
        except Failure:
            pass  # the next caller is told why
        self.retire()

    def retire(self) -> None:
        if self._current:
            self._current.jobs.retire()
            self._retired.append(self._current.jobs)
            self._current = None

    async def close(self) -> None:
        await asyncio.gather(*(jobs.close() for jobs in self.all_jobs))

    def _recipe(self) -> Recipe:
        server = self._node.catalog.by_uid(HostedServer, self._uid)
        if server is None:
            raise Refusal(SERVER_NOT_FOUND, "The server has been deleted.")
        recipe = self._recipes.for_server(server)
        return replace(recipe, limits=replace(recipe.limits, warm=0)) if server.spec.disabled else recipe


class Servers:
    def __init__(self, node: Node, recipes: Recipes, backend: Backend) -> None:
        self._node, self._recipes, self._backend = node, recipes, backend
        self._servers: dict[str, Server] = {}
        self._draining = False

    def get(self, uid: str) -> Server:
        if uid not in self._servers:
            self._servers[uid] = Server(uid, self._node, self._recipes, self._backend)
        return self._servers[uid]

    def holds(self) -> set[str]:
        return {owner for server in self._servers.values() for jobs in server.all_jobs for owner in jobs.holds()}

    def follow_catalog(self) -> None:
        catalog = self._node.catalog
        for uid, server in list(self._servers.items()):
            server.review()
            if catalog.by_uid(HostedServer, uid) is None:
                self._node.tasks.spawn(self._servers.pop(uid).close())
        for declared in catalog.below(HostedServer, Scope()):
            if declared.spec.job.warm and not self._draining:
                with suppress(Failure):  # its package may not be published yet
                    self.get(declared.uid).open()

    def drain(self) -> None:
        self._draining = True
        for server in self._servers.values():
            server.retire()

    async def close(self) -> None:
        self._draining = True
        await asyncio.gather(*(server.close() for server in self._servers.values()))
