"""Tells a listening client that its tools have changed when the cause is ours: a rule, an approval, a member."""

from collections.abc import Callable

from trunkline_common.protocol.endpoint import Request, Stream
from trunkline_common.protocol.message import Message, object_or_empty
from trunkline_common.protocol.revisions import META
from trunkline_common.protocol.tool_lists import TOOLS_CHANGED

_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"


class ListChangeNotifier:
    """Wraps the `Stream` of a GET or a `subscriptions/listen`."""

    def __init__(self, request: Request, stream: Stream, list_version: Callable[[], object]) -> None:
        self._request, self._stream, self._list_version = request, stream, list_version
        self._notified_version = list_version()
        self._subscribed = False

    def open(self, session: str | None = None) -> None:
        self._stream.open(session)
        self._subscribed = self._subscribed or self._request.verb == "GET"

    async def send(self, message: Message) -> None:
        await self._stream.send(message)
        if message.method == _ACKNOWLEDGED:
            granted = object_or_empty(message.params.get("notifications"))
            self._subscribed = bytes(granted.get("toolsListChanged", b"")) == b"true"

    @property
    def changed(self) -> bool:
        return self._subscribed and self._list_version() != self._notified_version

    async def notify_if_changed(self) -> None:
        if self.changed:
            self._notified_version, listen = self._list_version(), self._request.message
            params = {"_meta": {META + "subscriptionId": listen.fields["id"]}} if listen else {}
            await self._stream.send(Message.build(method=TOOLS_CHANGED, params=params))
