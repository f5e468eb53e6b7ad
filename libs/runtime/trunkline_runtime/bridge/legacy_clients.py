"""Legacy clients of a modern server. The bridge plays the server's part in their sessions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from cachetools import TTLCache

from trunkline_common.base.errors import SESSION_NOT_FOUND, Refusal
from trunkline_common.protocol.endpoint import Endpoint, Request, Response, Stream
from trunkline_common.protocol.message import Message, object_or_empty
from trunkline_common.protocol.revisions import LEGACY

from .. import wire
from . import shapes
from .feed import Feed
from .guest import Guest
from .refusals import attempt, message_of
from .ticket import Ticket

_REMEMBERED, _REMEMBERED_FOR = 10_000, 3600
_SUBSCRIPTIONS, _URI = 256, 2048
_SESSIONLESS = Ticket("", {}, wire.OURSELVES)

_Key = tuple[str, str]


class _Session:
    """What a ticket cannot hold, since it changes: the log level, subscriptions and open questions."""

    def __init__(self, guest: Guest) -> None:
        self.guest, self.feed = guest, Feed(guest)
        self.users = 0


class LegacyClients:
    def __init__(self, inner: Endpoint, processes: bool) -> None:
        self._inner, self._processes = inner, processes
        self._in_use: dict[_Key, _Session] = {}
        self._resting: TTLCache[_Key, _Session] = TTLCache(_REMEMBERED, _REMEMBERED_FOR)
        self._ended: TTLCache[_Key, bool] = TTLCache(_REMEMBERED, _REMEMBERED_FOR)

    def retire(self) -> None:
        """End the GET streams. Their clients open them again, wherever they are sent now."""
        for session in self._in_use.values():
            session.feed.end()

    async def initialize(self, request: Request, message: Message) -> Response | None:
        """None if the server does not speak the modern era."""
        ticket = Ticket.issue(message.param("capabilities"), message.param("clientInfo"))
        guest = Guest(self._inner, ticket, self._processes)
        reply = message_of(await attempt(guest.ask(request, wire.DISCOVER, {}, wire.NoStream())))
        if reply is None or not wire.shows_modern(reply):
            return None
        if "result" not in reply.fields:
            return Response(200, shapes.legacy_reply(reply, message))
        found, asked = wire.result_of(reply), message.param("protocolVersion")
        result: dict[str, Any] = {
            "protocolVersion": asked if asked in LEGACY else LEGACY[-1],
            "capabilities": shapes.bridged_capabilities(wire.decoded(found, "capabilities")),
            "serverInfo": object_or_empty(found.get("_meta")).get(wire.SERVER_KEY, wire.OURSELVES),
        }
        if instructions := wire.decoded(found, "instructions"):
            result["instructions"] = instructions
        return Response(200, wire.result_for(message, result), ticket.session)

    async def handle(self, request: Request, ticket: Ticket | None, stream: Stream) -> Response:
        ticket, message = ticket or _SESSIONLESS, request.message
        key = (request.owner, ticket.name)
        if key in self._ended:
            raise Refusal(SESSION_NOT_FOUND, "The session has ended. Initialize again.")
        if message is None and ticket is _SESSIONLESS:
            return Response(405)
        with self._using(key, ticket) as session:
            if request.verb == "DELETE":
                self._ended[key] = True
                session.feed.end()
                if self._processes:
                    await self._inner.handle(replace(request, session=ticket.name), stream)
            elif message is None:
                await session.feed.serve(request, stream)
            elif message.is_request:
                return Response(200, await self._answer(session, request, message, stream))
            else:
                # Notifications have no modern form. A cancelled call's task is cancelled, which hangs up.
                if message.is_response:
                    session.guest.take_answer(message)
                return Response(202)
        return Response(200)

    async def _answer(self, session: _Session, request: Request, message: Message, stream: Stream) -> Message:
        match message.method:
            case "ping":
                if self._processes:  # it is how a client keeps its process from idling out
                    await session.guest.ask(request, "ping", {}, wire.NoStream())
            case "logging/setLevel":
                if (level := message.param("level")) not in shapes.LEVELS:
                    return wire.error_for(message, wire.INVALID_PARAMS, "Unknown log level.")
                session.guest.level = level
            case "resources/subscribe":
                uri, uris = message.param("uri"), session.feed.uris
                if not isinstance(uri, str) or len(uri) > _URI or len(uris | {uri}) > _SUBSCRIPTIONS:
                    text = f"A session can subscribe to {_SUBSCRIPTIONS} URIs of at most {_URI} characters."
                    return wire.error_for(message, wire.INVALID_PARAMS, text)
                uris.add(uri)
                await session.feed.refresh()
            case "resources/unsubscribe":
                session.feed.uris.discard(str(message.param("uri")))
                await session.feed.refresh()
            case method if method == wire.LISTEN or str(method).startswith((wire.DISCOVER, "tasks/")):
                return wire.error_for(message, wire.METHOD_NOT_FOUND, "Method not found")
            case _:
                return await session.guest.call(request, message, stream)
        return wire.result_for(message, {})

    @contextmanager
    def _using(self, key: _Key, ticket: Ticket) -> Iterator[_Session]:
        session = self._in_use.get(key) or self._resting.pop(key, None)
        session = self._in_use[key] = session or _Session(Guest(self._inner, ticket, self._processes))
        session.users += 1
        try:
            yield session
        finally:
            session.users -= 1
            if not session.users:
                del self._in_use[key]
                if key not in self._ended:
                    self._resting[key] = session
