"""Tells a listening client that its tools have changed when the cause is ours: a rule, an approval, a member."""

from contextlib import suppress
from typing import Any

from trunkline_common.model.kinds.servers import ServerSpec, pins_of
from trunkline_common.model.unreadable import UnreadableRow
from trunkline_common.protocol.endpoint import Request, Stream
from trunkline_common.protocol.message import Message, object_or_empty
from trunkline_common.protocol.revisions import META
from trunkline_common.store.catalog import Catalog

TOOLS_CHANGED = "notifications/tools/list_changed"
_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"


class Listener:
    """The `Stream` of a GET or a `subscriptions/listen`."""

    def __init__(self, catalog: Catalog, server_uid: str, request: Request, stream: Stream) -> None:
        self._catalog, self._uid, self._request, self._stream = catalog, server_uid, request, stream
        self._known = self._controls()
        self._wants_tools = False

    def open(self, session: str | None = None) -> None:
        self._stream.open(session)
        self._wants_tools = self._wants_tools or self._request.verb == "GET"

    async def send(self, message: Message) -> None:
        await self._stream.send(message)
        if message.method == _ACKNOWLEDGED:
            granted = object_or_empty(message.params.get("notifications"))
            self._wants_tools = bytes(granted.get("toolsListChanged", b"")) == b"true"

    @property
    def behind(self) -> bool:
        return self._wants_tools and self._controls() != self._known

    async def catch_up(self) -> None:
        if self.behind:
            self._known, listen = self._controls(), self._request.message
            params = {"_meta": {META + "subscriptionId": listen.fields["id"]}} if listen else {}
            await self._stream.send(Message.build(method=TOOLS_CHANGED, params=params))

    def _controls(self) -> tuple[Any, ...]:
        server = self._catalog.by_uid(ServerSpec, self._uid)
        if server is None:
            return ()
        pins = None
        if server.spec.pin_tools:
            with suppress(UnreadableRow):  # the gateway ends this stream, and other listeners must still be told
                pins = pins_of(self._catalog, server)
        return server.spec.rules, pins and pins.approved, getattr(server.spec, "members", None)
