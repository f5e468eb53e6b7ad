"""Tells each listener when the tools that it can see have changed."""

import asyncio
from typing import Any

from trunkline_common.model.kinds.platform import PlatformServer
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.endpoint import Stream
from trunkline_common.protocol.message import Message
from trunkline_common.service.node import Node
from trunkline_runtime import wire

from .tools import Tool, Tools

_GATHER = 0.2  # changes that come together are looked at once

_Listings = list[tuple[Tool, dict[str, Any] | None]]


class Changes:
    """A server's tools are worked out once after a change, however many listen."""

    def __init__(self, node: Node, tools: Tools) -> None:
        self._node, self._tools = node, tools
        self._changed = asyncio.Event()
        self._listings: dict[str, asyncio.Task[_Listings | None]] = {}

    def announce(self) -> None:
        """Something has changed that may bear on tools."""
        self._listings = {}
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()

    async def listen(self, uid: str, caller: Caller, request: Message, stream: Stream) -> dict[str, Any]:
        """Until the server is deleted."""
        tag = {"_meta": {wire.SUBSCRIPTION_KEY: request.fields["id"]}}
        wanted = wire.as_object(request.param("notifications")).get("toolsListChanged") is True
        changed, seen = self._changed, await self._view(uid, caller)
        granted = {"toolsListChanged": True} if wanted else {}
        await stream.send(Message.build(method=wire.ACKNOWLEDGED, params={"notifications": granted, **tag}))
        while seen is not None:
            await changed.wait()
            await asyncio.sleep(_GATHER)
            changed, before, seen = self._changed, seen, await self._view(uid, caller)
            if wanted and seen != before:
                await stream.send(Message.build(method=wire.TOOLS_CHANGED, params=tag))
        return tag

    async def _view(self, uid: str, caller: Caller) -> list[dict[str, Any]] | None:
        if uid not in self._listings:
            self._listings[uid] = self._node.tasks.spawn(self._list(uid))
        listings = await asyncio.shield(self._listings[uid])
        if listings is None:
            return None
        places = {(tool.folder, tool.target): tool for tool, _ in listings}
        visible = {place for place, tool in places.items() if tool.visible_to(self._node.catalog, caller)}
        return [entry for tool, entry in listings if entry and (tool.folder, tool.target) in visible]

    async def _list(self, uid: str) -> _Listings | None:
        server = self._node.catalog.by_uid(PlatformServer, uid)
        return [(tool, await tool.listing()) for tool in await self._tools.all(server)] if server else None
