"""Decides on which client stream a message from a stdio server travels. One pipe carries them all."""

import asyncio
import time
from collections import deque

from msgspec import Raw

from trunkline_common.protocol.message import Message

from ..wire import CANCELLED, LISTEN, LOG, LOG_LEVEL_KEY, MAY_ASK, PROGRESS, SUBSCRIPTION_KEY

_QUEUE = 16  # messages for one stream; beyond them the server's output waits
_BACKLOG, _BACKLOG_MESSAGE = 12, 64 * 1024
_TOGETHER = 0.25  # calls that began this close to each other are taken to proceed in order


class Channel:
    """A request in flight, or the GET stream if it has none."""

    __slots__ = ("began", "cancelled", "inbox", "questions", "request")

    def __init__(self, request: Message | None) -> None:
        self.request = request
        self.inbox: asyncio.Queue[Message | None] = asyncio.Queue(_QUEUE)
        self.questions: set[object] = set()
        """The ids of the server's requests that went out here and have no answer yet."""
        self.began = time.monotonic()
        self.cancelled = False

    @property
    def method(self) -> str | None:
        return self.request.method if self.request else None


class Router:
    def __init__(self) -> None:
        self.modern = False
        self.channels: dict[bytes, Channel] = {}
        """By the id that the server knows, which is also its progress token. Oldest first."""
        self._backlog: deque[Message] = deque(maxlen=_BACKLOG)

    def add(self, wire_id: bytes, channel: Channel) -> None:
        """What the server said while no stream was open goes to a GET. Its questions also go to a call."""
        self.channels[wire_id] = channel
        if self._backlog and (channel.request is None or channel.method in MAY_ASK):
            for message in [held for held in self._backlog if held.is_request or channel.request is None]:
                self._backlog.remove(message)
                channel.inbox.put_nowait(message)

    def remove(self, wire_id: bytes) -> None:
        inbox = self.channels.pop(wire_id).inbox
        while not inbox.empty():  # this also frees a reader that waits for room
            inbox.get_nowait()

    def answered(self, question: object) -> None:
        for channel in self.channels.values():
            channel.questions.discard(repr(question))

    def route(self, message: Message) -> tuple[Channel, Message] | None:
        """The stream for a message of the server. A request or notification comes back in the client's own ids."""
        if message.is_response:
            channel = self.channels.get(message.id or b"")
            return (channel, message) if channel else None
        if message.method == PROGRESS:
            channel = self._named(message.params.get("progressToken"))
            if channel and channel.request and (token := channel.request.meta.get("progressToken")) is not None:
                return channel, message.with_params({"progressToken": token})
            return None
        if self.modern:
            return self._route_modern(message)
        if channel := self._choose(message):
            if message.is_request and len(channel.questions) < _QUEUE:
                channel.questions.add(repr(message.key))
            return channel, message
        if len(message.raw) <= _BACKLOG_MESSAGE:
            self._backlog.append(message)
        return None

    def _route_modern(self, message: Message) -> tuple[Channel, Message] | None:
        if message.method == CANCELLED:
            channel = self._named(message.params.get("requestId"))
            return (channel, message) if channel and channel.method == LISTEN else None
        if SUBSCRIPTION_KEY in message.meta:
            channel = self._named(message.meta[SUBSCRIPTION_KEY])
            if channel and channel.request and channel.request.id:
                return channel, message.with_meta({SUBSCRIPTION_KEY: Raw(channel.request.id)})
            return None
        calls = self._calls()
        if message.method == LOG:
            calls = [call for call in calls if call.request and LOG_LEVEL_KEY in call.request.meta]
        elif message.is_request or (message.method or "").endswith(("/list_changed", "/updated")):
            return None  # the era has no place for these outside a subscription
        return (_likeliest(calls), message) if calls else None

    def _choose(self, message: Message) -> Channel | None:
        """The legacy era does not say which call caused a message. All calls here are one caller's."""
        calls = self._calls()
        standing = next((channel for channel in reversed(self.channels.values()) if channel.request is None), None)
        if message.method == CANCELLED:
            question = repr(message.param("requestId"))
            asked = next((channel for channel in self.channels.values() if question in channel.questions), None)
            self.answered(message.param("requestId"))
            return asked or standing
        if message.is_request or message.method == LOG:
            working = [call for call in calls if call.method in MAY_ASK]
            if candidates := [call for call in working if not call.questions] or working:
                return _likeliest(candidates)
        return standing or (_likeliest(calls) if calls else None)

    def _calls(self) -> list[Channel]:
        channels = self.channels.values()
        return [call for call in channels if call.method not in (None, LISTEN, "initialize") and not call.cancelled]

    def _named(self, wire_id: Raw | None) -> Channel | None:
        return None if wire_id is None else self.channels.get(bytes(wire_id))


def _likeliest(calls: list[Channel]) -> Channel:
    return next(call for call in calls if call.began >= calls[-1].began - _TOGETHER)
