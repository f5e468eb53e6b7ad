"""Modern clients of a legacy server. A legacy session fixes its capabilities, so each set of them gets its own."""

import asyncio
import hashlib
import json
import time
from collections.abc import Callable

from trunkline_common.base.errors import OVERLOADED, Refusal
from trunkline_common.protocol.endpoint import Endpoint, Request, Response, Stream
from trunkline_common.protocol.message import Message
from trunkline_common.protocol.revisions import CAPABILITIES_KEY, MODERN

from .. import wire
from ..background import Background
from . import shapes
from .held import HeldSession
from .refusals import Attempt, settle
from .upstream import Refused, Upstream

_REMOVED = ("initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe", "tasks/")
_IDLE = 390.0
_PER_OWNER, _OWNERS = 8, 10_000


class HandshakeRefused(Exception):
    def __init__(self, outcome: Attempt) -> None:
        self.outcome = outcome


class ModernClients:
    def __init__(self, inner: Endpoint, processes: bool, on_change: Callable[[], None]) -> None:
        self._inner, self._processes, self._on_change = inner, processes, on_change
        self._sessions: dict[str, dict[bytes, HeldSession]] = {}
        self._leaving: set[HeldSession] = set()
        self._background = Background()
        self._sweeper: asyncio.TimerHandle | None = None
        self._retired = False

    def holds(self) -> set[str]:
        """A session that cannot park a call and has no process is as good as a new one anywhere else."""
        return {
            owner
            for owner, sessions in self._sessions.items()
            if self._processes or any(held.questions.possible for held in sessions.values())
        }

    def retire(self) -> None:
        self._retired = True
        for held in self._all():
            held.retire()

    async def close(self) -> None:
        for held in (*self._all(), *self._leaving):
            held.end()
        await self._background.wait()

    async def handle(self, request: Request, message: Message, stream: Stream) -> Response:
        if not message.is_request:
            return Response(202)
        if request.version not in MODERN:
            data = {"supported": MODERN, "requested": request.version}
            return Response(400, wire.error_for(message, wire.UNSUPPORTED_VERSION, "Unsupported version", data))
        if (message.method or "").startswith(_REMOVED):
            return Response(404, wire.error_for(message, wire.METHOD_NOT_FOUND, "Method not found"))
        if (state := message.param("requestState")) is not None:
            return await self._resume(state, request, message, stream)
        try:
            return await self._serve(self._session(request, message), request, message, stream)
        except Refused:
            pass  # the server has forgotten the session, and ran nothing
        try:
            return await self._serve(self._session(request, message), request, message, stream)
        except Refused as refused:
            return refusal_for(message, refused.outcome)

    async def _resume(self, state: object, request: Request, message: Message, stream: Stream) -> Response:
        for held in self._sessions.get(request.owner, {}).values():
            if isinstance(state, str) and state in held.questions.parked and message.method in wire.MAY_ASK:
                try:
                    return await self._serve(held, request, message, stream)
                except Refused as refused:
                    return refusal_for(message, refused.outcome)
        text = "This requestState has expired, was used before, or is not this caller's."
        return Response(400, wire.error_for(message, wire.INVALID_PARAMS, text))

    async def _serve(self, held: HeldSession, request: Request, message: Message, stream: Stream) -> Response:
        try:
            return wire.modern_response(await held.serve(request, message, stream, watch=self._processes))
        except Refused as refused:
            if not held.upstream.greeting:
                raise HandshakeRefused(refused.outcome) from None
            self._set_aside(request.owner, held)
            raise
        finally:
            if self._retired:
                held.retire()

    def _session(self, request: Request, message: Message) -> HeldSession:
        owner, capabilities = request.owner, shapes.bridged_capabilities(message.meta_value(CAPABILITIES_KEY))
        key = hashlib.sha256(json.dumps(capabilities, sort_keys=True).encode()).digest()
        if held := self._sessions.get(owner, {}).get(key):
            return held
        if len(self._sessions.get(owner, ())) >= _PER_OWNER:
            _make_room(list(self._sessions[owner].values()))
        elif owner not in self._sessions and len(self._sessions) >= _OWNERS:
            _make_room(self._all())
        new = HeldSession(
            Upstream(self._inner, request), capabilities, self._background, lambda: self._forget(owner, new)
        )
        self._sessions.setdefault(owner, {})[key] = new
        if not self._processes and self._sweeper is None:  # a process has an idle limit of its own
            self._sweep_later()
        self._on_change()
        return new

    def _set_aside(self, owner: str, held: HeldSession) -> None:
        """It gets no new requests, but those that it has may yet be answered."""
        self._forget(owner, held)
        if not held.ended:
            self._leaving.add(held)
            held.retire()

    def _forget(self, owner: str, held: HeldSession) -> None:
        self._leaving.discard(held)
        if others := {key: other for key, other in self._sessions.get(owner, {}).items() if other is not held}:
            self._sessions[owner] = others
        else:
            self._sessions.pop(owner, None)
        self._on_change()

    def _all(self) -> list[HeldSession]:
        return [held for sessions in self._sessions.values() for held in sessions.values()]

    def _sweep_later(self) -> None:
        self._sweeper = asyncio.get_running_loop().call_later(_IDLE / 10, self._sweep)

    def _sweep(self) -> None:
        self._sweeper = None
        for held in self._all():
            if not held.busy and time.monotonic() - held.used > _IDLE:
                held.end()
        if self._sessions:
            self._sweep_later()


def _make_room(sessions: list[HeldSession]) -> None:
    if not (idle := [held for held in sessions if not held.busy]):
        raise Refusal(OVERLOADED, f"All {len(sessions)} sessions that may be held with this server are in use.")
    min(idle, key=lambda held: held.used).end()


def refusal_for(request: Message, outcome: Attempt) -> Response:
    """A legacy server's refusal, as the response to a modern request."""
    response = settle(outcome)
    if response.message is None:
        return response
    return wire.modern_response(shapes.modern_reply(response.message, request))
