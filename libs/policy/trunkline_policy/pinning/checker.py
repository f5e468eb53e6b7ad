"""Holds a pinned server to its approved tools, even for a client that never lists them again."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from pydantic import Field

from trunkline_common.base.errors import Reason, Refusal
from trunkline_common.base.settings import EnvSettings
from trunkline_common.base.units import Seconds
from trunkline_common.model.kinds.servers import Server, pins_of
from trunkline_common.protocol.endpoint import Endpoint, Request, Stream
from trunkline_common.protocol.paging import Pager
from trunkline_common.protocol.revisions import CAPABILITIES_KEY
from trunkline_common.protocol.tool_lists import Tool, all_tools, for_each_tool
from trunkline_common.store.catalog import Catalog

from .recorder import PinRecorder, Sighting, pin_of

TOOL_NOT_APPROVED = Reason("tool_not_approved", 403, "The server has `pinTools`, and the tool is new or has changed.")

_Ask = Callable[[], Awaitable[list[Tool]]]
Digests = dict[str, set[str]]
"""By tool. A server may list one name twice."""


class PinSettings(EnvSettings):
    pin_recheck: Seconds = Field(1.0, description="How old a pinned server's tool list may be when a call starts.")


@dataclass
class _View:
    """The tools as one caller sees them in one session, since another may be served by another process."""

    listing: asyncio.Task[Digests]
    expires: float = math.inf


async def _sightings(tools: list[Tool]) -> list[Sighting]:
    return await for_each_tool(lambda tool: (tool.name, pin_of(tool)), tools, sum(tool.size for tool in tools))


class PinChecker:
    def __init__(self, catalog: Catalog, recorder: PinRecorder, call_timeout: float) -> None:
        self._catalog, self._recorder, self._call_timeout = catalog, recorder, call_timeout
        self._recheck = PinSettings.load().pin_recheck
        self._views: dict[str, dict[tuple[object, ...], _View]] = {}

    async def require_approved(self, server: Server, endpoint: Endpoint, request: Request, stream: Stream) -> None:
        """Raise unless the called tool is, at the server, what was approved."""
        name = (request.message and request.message.name) or ""
        part = server.spec.cursor_for(name)
        if part and not pins_of(self._catalog, server):  # the first list is whole
            part = None
        digests = (await self._look(server, endpoint, request, stream, part)).get(name)
        pins = pins_of(self._catalog, server)
        if not digests:
            raise Refusal(TOOL_NOT_APPROVED, f"The server's tools are pinned, and it lists none named {name[:128]!r}.")
        for digest in digests:
            if not (pins and pins.approves(name, digest)):
                raise Refusal(TOOL_NOT_APPROVED, f"The tool {name[:128]!r} is new or has changed, and awaits approval.")

    async def pin_first_list(self, server: Server, inner: Endpoint, request: Request, stream: Stream) -> None:
        """Pin all that the server offers now, unless that has been done."""
        if pins_of(self._catalog, server) is None:
            await self._look(server, inner, request, stream)

    async def approved_of(self, server: Server, page: list[Tool]) -> list[Tool]:
        seen = await _sightings(page)
        await self._recorder.note(server, seen)
        self._forget_contradicted(server, seen)
        pins = pins_of(self._catalog, server)
        withheld = {name for name, pin in seen if not (pins and pins.approves(name, pin.digest))}
        return [tool for tool in page if tool.name not in withheld]

    def _forget_contradicted(self, server: Server, seen: list[Sighting]) -> None:
        """No call may go by an older list than a client has seen."""
        now = time.monotonic()
        for view in self._views.get(server.uid, {}).values():
            if now < view.expires < math.inf:
                known = view.listing.result()
                if any(pin.digest not in known.get(name, ()) for name, pin in seen):
                    view.expires = 0

    async def sweep(self) -> None:
        now = time.monotonic()
        self._views = {
            uid: fresh
            for uid, views in self._views.items()
            if (fresh := {key: view for key, view in views.items() if view.expires > now})
        }

    async def _look(
        self, server: Server, inner: Endpoint, request: Request, stream: Stream, part: str | None = None
    ) -> Digests:
        capabilities = request.message.meta.get(CAPABILITIES_KEY, b"") if request.message else b""
        key = (server.revision, request.owner, request.session, request.version, bytes(capabilities), part)
        views = self._views.setdefault(server.uid, {})
        view = views.get(key)
        if view is None or view.expires < time.monotonic():
            view = views[key] = self._begin(server, partial(all_tools, inner, request, stream, Pager(part)))
        return view.listing.result() if view.listing.done() else await asyncio.shield(view.listing)

    def _begin(self, server: Server, ask: _Ask) -> _View:
        def ended(listing: asyncio.Task[Digests]) -> None:
            view.expires = 0 if listing.cancelled() or listing.exception() else time.monotonic() + self._recheck

        view = _View(asyncio.create_task(self._list(server, ask)))
        view.listing.add_done_callback(ended)
        return view

    async def _list(self, server: Server, ask: _Ask) -> Digests:
        async with asyncio.timeout(server.spec.limits.call or self._call_timeout):
            seen = await _sightings(await ask())
        await self._recorder.note(server, seen)
        digests: Digests = {}
        for name, pin in seen:
            digests.setdefault(name, set()).add(pin.digest)
        return digests
