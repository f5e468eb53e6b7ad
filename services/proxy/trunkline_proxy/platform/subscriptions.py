"""Tells each listener when the tools that it can see have changed."""

import asyncio
from typing import Any

from trunkline_common.base.tasks import Tasks
from trunkline_common.model.kinds.platform import PlatformServer
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.endpoint import Stream
from trunkline_common.protocol.message import Message
from trunkline_common.store.catalog import Catalog
from trunkline_runtime import rpc

from .tools import OfferedTool, ToolResolver

_DEBOUNCE_SECONDS = 0.2

_Listings = list[tuple[OfferedTool, dict[str, Any] | None]]


class ToolSubscriptions:
    """A server's tools are worked out once after a change, however many listen."""

    def __init__(self, catalog: Catalog, tasks: Tasks, tools: ToolResolver) -> None:
        self._catalog, self._tasks, self._tools = catalog, tasks, tools
        self._changed = asyncio.Event()
        self._listings: dict[str, asyncio.Task[_Listings | None]] = {}

    def announce(self) -> None:
        """Call this after any change that may affect tools."""
        self._listings = {}
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()

    async def listen(self, uid: str, caller: Caller, request: Message, stream: Stream) -> dict[str, Any]:
        """Until the server is deleted."""
        tag = {"_meta": {rpc.SUBSCRIPTION_KEY: request.fields["id"]}}
        wanted = rpc.as_object(request.param("notifications")).get("toolsListChanged") is True
        changed, seen = self._changed, await self._visible_tools(uid, caller)
        granted = {"toolsListChanged": True} if wanted else {}
        await stream.send(Message.build(method=rpc.ACKNOWLEDGED, params={"notifications": granted, **tag}))
        while seen is not None:
            await changed.wait()
            await asyncio.sleep(_DEBOUNCE_SECONDS)
            changed, before, seen = self._changed, seen, await self._visible_tools(uid, caller)
            if wanted and seen != before:
                await stream.send(Message.build(method=rpc.TOOLS_CHANGED, params=tag))
        return tag

    async def _visible_tools(self, uid: str, caller: Caller) -> list[dict[str, Any]] | None:
        if uid not in self._listings:
            self._listings[uid] = self._tasks.spawn(self._list(uid))
        listings = await asyncio.shield(self._listings[uid])
        if listings is None:
            return None
        places = {(tool.folder, tool.target): tool for tool, _ in listings}
        visible = {place for place, tool in places.items() if tool.visible_to(self._catalog, caller)}
        return [entry for tool, entry in listings if entry and (tool.folder, tool.target) in visible]

    async def _list(self, uid: str) -> _Listings | None:
        server = self._catalog.by_uid(PlatformServer, uid)
        return [(tool, await tool.listing()) for tool in await self._tools.all(server)] if server else None
