"""Catalog servers as endpoints: a self-hosted one's runtimes, or a remote one behind its relay's agents."""

from dataclasses import replace

from trunkline_common.errors import BAD_REPLY, Failure, Reason, Refusal
from trunkline_common.mcp.endpoint import Request, Response, Stream
from trunkline_common.node import Node
from trunkline_common.resources.base import Resource
from trunkline_common.resources.kinds.relays import relay_problems
from trunkline_common.resources.kinds.remote import RemoteServer
from trunkline_common.resources.kinds.servers import ServerSpec
from trunkline_common.tunnels import NOT_CONNECTED
from trunkline_runtime import child, http, lifetime, local_http  # noqa: F401  (they declare what a runtime may report)
from trunkline_runtime.saved_headers import SavedHeaders
from trunkline_runtime.tunnel.agent import NOT_ALLOWED, Target

from .registry import Registry


class TunnelledServer:
    def __init__(self, node: Node, registry: Registry, server: Resource[ServerSpec]) -> None:
        self.revision = server.revision
        self._node, self._registry, self._server = node, registry, server
        self._group = server.spec.requires(server, None)
        remote = node.catalog.by_uid(RemoteServer, server.uid)
        self._headers = SavedHeaders(node, remote) if remote and remote.spec.headers else None
        self._permitted_at = -1

    async def handle(self, request: Request, stream: Stream) -> Response:
        if self._group is None:
            raise Refusal(NOT_CONNECTED, "The server has just stopped using its relay.")
        if isinstance(spec := self._server.spec, RemoteServer):
            self._require_endpoint(spec)
            target = Target(spec.url, dict(await self._headers(request)) if self._headers else {})
            request = replace(request, headers=request.headers | target.as_header())
        try:
            return await self._registry.handle(self._group, request, stream)
        except Failure as failure:
            if failure.reason.name in Reason.all:  # reasons become labels of metrics, so nobody may invent one
                raise
            raise Failure(BAD_REPLY, str(failure), failure.outcome) from None

    def _require_endpoint(self, spec: RemoteServer) -> None:
        catalog = self._node.catalog
        if self._permitted_at != catalog.revision:
            for problem in relay_problems(spec.relay or "", spec.url, self._server.ref.scope, catalog):
                raise Refusal(NOT_ALLOWED, f"The server cannot use its relay: {problem.path[0]}: {problem.text}.")
            self._permitted_at = catalog.revision
