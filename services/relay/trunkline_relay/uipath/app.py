"""The adapter's routes. Any instance takes any request, and hands it to the one that has the runtime's socket."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel, Json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router, WebSocketRoute

from trunkline_common.base.errors import MESSAGE_TOO_LARGE, Failure, Refusal
from trunkline_common.base.units import format_size
from trunkline_common.identity.tokens import TOKEN_INVALID, bearer_token
from trunkline_common.model.kinds.self_hosted import RegisteredTool, SelfHostedServer
from trunkline_common.model.resource import Resource
from trunkline_common.net.forwarding import Forwarder, refusal
from trunkline_common.protocol import tunnels
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.json_shape import more_values_than
from trunkline_common.protocol.message import Message
from trunkline_common.service.node import Node
from trunkline_common.store.database import UNAVAILABLE
from trunkline_policy import access
from trunkline_runtime.tunnel.frames import ProtocolViolation
from trunkline_runtime.tunnel.link import SocketClosed

from ..connection import as_failure
from ..registration import permitted_folder, register, registered
from ..registry import Tunnel, TunnelRegistry, tunnel_id
from ..terms import TUNNEL_REFUSED, read_params
from .hub import SignalRHub
from .runtimes import RuntimeSockets
from .sessions import UiPathSession
from .tickets import SocketTicket

PREFIX = "/relay_/uipath"
_HUB = PREFIX + "/hub"
_AGENTHUB = PREFIX + "/{org}/{tenant}/agenthub_"
_FORWARDED = "forwarded"
_MAX_REGISTRATION_BYTES = 2**22
_MAX_REGISTERED_VALUES = 200_000


class _Tool(BaseModel):
    Name: str
    Description: str | None = None
    InputSchema: Json[dict[str, Any]] | None = None


class _Registration(BaseModel):
    tools: list[_Tool] = []


class _HeldElsewhere(Exception):
    def __init__(self, url: str) -> None:
        self.url = url


class UiPathAdapter:
    def __init__(self, node: Node, registry: TunnelRegistry, forwarder: Forwarder) -> None:
        self._node, self._registry, self._forwarder = node, registry, forwarder
        self._runtimes = RuntimeSockets(node, registry)
        self.app = Router(
            [
                self._route("POST", _AGENTHUB + "/mcp/{slug}/runtime/start", self._start),
                self._route("POST", _AGENTHUB + "/mcp/{slug}/runtime/abort", self._abort),
                self._route("GET", _AGENTHUB + "/mcp/{slug}/in/messages", self._fetch),
                self._route("POST", _AGENTHUB + "/mcp/{slug}/out/message", self._post),
                self._route("POST", _AGENTHUB + "/wsstunnel/negotiate", self._negotiate),
                self._route("POST", _HUB + "/negotiate", self._negotiate_again),
                WebSocketRoute(_HUB, self._runtimes),
            ],
            redirect_slashes=False,
        )

    def _route(self, method: str, path: str, handler: Callable[[Request], Awaitable[Response]]) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                return await handler(request)
            except _HeldElsewhere as holder:
                query = request.url.include_query_params(**{_FORWARDED: "1"}).query.encode()
                onward = Request({**request.scope, "query_string": query}, request.receive)
                return await self._forwarder.forward(onward, [holder.url], request.scope["path"])
            except ClientDisconnect:
                return Response(status_code=400)
            except (Failure, ProtocolViolation, *UNAVAILABLE) as error:
                return refusal(as_failure(error) or Refusal(TUNNEL_REFUSED, str(error)))

        return Route(path, endpoint, methods=[method])

    async def _caller(self, request: Request) -> Caller:
        return await self._node.verifier.verify(_bearer(request), request.path_params["org"])

    async def _start(self, request: Request) -> Response:
        caller, tenant, key = await self._caller(request), request.path_params["tenant"], _folder_key(request)
        permitted_folder(self._node.catalog, caller, tenant, key)
        body = await _body(request, _MAX_REGISTRATION_BYTES)
        if more_values_than(body, _MAX_REGISTERED_VALUES):
            raise Refusal(MESSAGE_TOO_LARGE, f"The request has more than {_MAX_REGISTERED_VALUES:,} values.")
        try:
            start = read_params(_Registration, json.loads(body))
        except (ValueError, RecursionError):
            raise Refusal(TUNNEL_REFUSED, "The body is not JSON.") from None
        tools = [
            RegisteredTool(name=tool.Name[:256], description=tool.Description or "", input_schema=tool.InputSchema)
            for tool in start.tools
        ]
        await register(self._node.catalog, caller, tenant, key, request.path_params["slug"].lower(), tools)
        return Response(status_code=202)

    async def _runtime(self, request: Request, slug: str) -> tuple[Caller, Resource[SelfHostedServer], str]:
        """Who asks, about which server, and the id of the runtime's tunnel."""
        catalog, caller = self._node.catalog, await self._caller(request)
        folder = permitted_folder(catalog, caller, request.path_params["tenant"], _folder_key(request))
        await catalog.refresh()  # another instance may have registered it just now
        server = registered(catalog, folder, slug.lower())
        runtime = request.query_params.get("runtimeId", "")
        return caller, server, tunnel_id(caller.uid, tunnels.runtimes_of(server.uid), f"uipath {runtime}")

    async def _negotiate(self, request: Request) -> Response:
        caller, server, tunnel = await self._runtime(request, request.query_params.get("slug", ""))
        revision = self._node.catalog.revision
        ticket = SocketTicket(
            server=server.uid, tunnel=tunnel, caller=caller, token=_bearer(request), revision=revision
        )
        return self._hub_address(ticket.sealed(self._node.settings.bus_keys))

    async def _negotiate_again(self, request: Request) -> Response:
        """The CLI comes here after its socket was refused. A 401 makes it exit."""
        try:
            await self._runtimes.admit(_bearer(request))
        except Failure as failure:
            raise Refusal(TOKEN_INVALID, str(failure)) from None
        return self._hub_address(_bearer(request))

    def _hub_address(self, ticket: str) -> Response:
        return JSONResponse({"url": self._node.settings.public_url + _HUB, "accessToken": ticket})

    async def _abort(self, request: Request) -> Response:
        _, _, name = await self._runtime(request, request.path_params["slug"])
        if tunnel := self._tunnel(request, name):
            tunnel.close(SocketClosed("the runtime is stopping"))
        return Response(status_code=202)

    def _tunnel(self, request: Request, name: str) -> Tunnel | None:
        if (tunnel := self._registry.get(name)) is None and _FORWARDED not in request.query_params:
            peers = [peer for peer in self._node.presence.instances("relay") if peer.instance != self._node.id]
            key = tunnels.tunnel_key(name)
            for holder in tunnels.holders(peers, key, key):
                raise _HeldElsewhere(holder.url)
        return tunnel

    async def _session(self, request: Request) -> tuple[SignalRHub, UiPathSession] | None:
        """None if it has ended. These requests name no runtime, so the session decides who may make them."""
        caller, name = await self._caller(request), request.query_params.get("sessionId", "")
        tunnel = self._tunnel(request, name.partition("-")[0])
        if tunnel is None or not isinstance(hub := tunnel.endpoint, SignalRHub):
            return None
        if tunnel.caller.uid != caller.uid:
            raise Refusal(access.FORBIDDEN, "The session belongs to someone else's runtime.")
        tunnel.terms.check(caller)
        hub.heard()
        if name not in hub.sessions:
            hub.close_session(name[:100])
            return None
        return hub, hub.sessions[name]

    async def _fetch(self, request: Request) -> Response:
        found = await self._session(request)
        messages = found[1].fetch(request.query_params.get("requestId", "")) if found else b"[]"
        return Response(messages, headers={"cache-control": "no-store"}, media_type="application/json")

    async def _post(self, request: Request) -> Response:
        if found := await self._session(request):
            hub, session = found
            try:
                await session.post(Message(await _body(request, self._node.settings.max_message)))
            except Failure:
                session.end()
                raise
            except (ValueError, RecursionError):
                hub.end(garbage := ProtocolViolation("something that is not JSON-RPC"))
                raise garbage from None
        return Response(status_code=202)


def _bearer(request: Request) -> str:
    return bearer_token(request.headers.get("authorization"))


def _folder_key(request: Request) -> str:
    return request.headers.get("x-uipath-folderkey", "")


async def _body(request: Request, limit: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise Refusal(MESSAGE_TOO_LARGE, f"The request is over the limit of {format_size(limit)}.")
    return bytes(body)
