"""Opens virtual servers, and calls their members over the bus."""

import asyncio
from functools import partial

from pydantic import Field

from trunkline_common.base.settings import EnvSettings
from trunkline_common.base.units import Seconds
from trunkline_common.calls.bus_endpoint import BusEndpoint
from trunkline_common.calls.client import CallClient
from trunkline_common.model.kinds.servers import ServerSpec
from trunkline_common.model.kinds.virtual import VirtualServer
from trunkline_common.model.resource import Resource, Scope
from trunkline_common.protocol.endpoint import Endpoint, Request, Response, Stream
from trunkline_common.service.node import Node
from trunkline_policy.pipeline import Pipeline
from trunkline_policy.step import Stage

from ..server_type import ServerType
from .endpoint import VirtualEndpoint
from .member import MemberServer


class VirtualSettings(EnvSettings):
    member_list_timeout: Seconds = Field(
        5.0, description="How long a virtual server waits for a member's tools; 25 s more for one that starts a job."
    )


class VirtualServers(ServerType):
    era = "modern"

    def __init__(self, node: Node) -> None:
        self._node = node
        self._timeout = VirtualSettings.load().member_list_timeout
        self._call_client = CallClient(node)
        self._pipeline = Pipeline(node.catalog, Stage.INTERNAL_CLIENT)
        self._starting: asyncio.Task[None] | None = None

    def open(self, server: Resource[VirtualServer]) -> Endpoint:
        members = {
            slug: MemberServer(slug, choice, partial(self._find, server.ref.scope, slug), self._call, self._timeout)
            for slug, choice in sorted(server.spec.members.items())
        }
        return VirtualEndpoint(server, members, self._node.settings.max_message)

    def _find(self, folder: Scope, slug: str) -> Resource[ServerSpec] | None:
        found = self._node.catalog.get(ServerSpec, folder, slug)
        return None if found is None or isinstance(found.spec, VirtualServer) else found

    async def _call(self, server: Resource[ServerSpec], request: Request, stream: Stream) -> Response:
        """A proxy that serves no virtual server reads no replies, so the mailbox opens at the first call."""
        if self._starting is None or (self._starting.done() and self._starting.exception()):
            self._starting = self._node.tasks.spawn(self._call_client.start())
        await asyncio.shield(self._starting)
        endpoint = BusEndpoint(self._call_client, self._node.tracer, server, self._pipeline.admit)
        return await endpoint.handle(request, stream)
