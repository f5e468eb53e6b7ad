"""The side of a link that answers requests from an `Endpoint`."""

import asyncio
import logging
from contextlib import suppress

from trunkline_common.base.errors import INTERNAL, Failure
from trunkline_common.base.tasks import TaskSet
from trunkline_common.protocol.endpoint import Endpoint, Request
from trunkline_common.protocol.message import Message

from ..http.streams import is_open_ended
from .frames import (
    MAX_ADDED_BYTES,
    FailureHead,
    Frame,
    FrameType,
    MessageHead,
    OpenHead,
    ProtocolViolation,
    RequestHead,
    ResponseHead,
)
from .link import SocketClosed, TunnelChannel, TunnelLink

log = logging.getLogger(__name__)


class TunnelServer:
    """Give `take` to `TunnelLink.run`, and call `close` after it."""

    def __init__(self, link: TunnelLink, endpoint: Endpoint, max_message: int) -> None:
        self.calls = 0
        """Requests in flight that will end by themselves."""
        self._link, self._endpoint, self._max_message = link, endpoint, max_message
        self._background = TaskSet()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._newest = 0

    def take(self, frame: Frame) -> None:
        number = frame.stream
        if number > self._newest:
            self._newest = number
            channel = self._link.channels[number] = TunnelChannel(self._link, number)
            self._tasks[number] = self._background.start(self._serve(channel))
        if number not in self._tasks:  # the frame was sent before our last one arrived
            return
        if frame.type is FrameType.CANCEL:
            self._tasks.pop(number).cancel()
            self._link.channels.pop(number).abandon()
        else:
            self._link.channels[number].take(frame)

    async def close(self) -> None:
        """Cancel the requests in flight, whose answers now have no way back."""
        await self._background.cancel()

    async def _serve(self, channel: TunnelChannel) -> None:
        try:
            head, body = await self._answer(channel)
            await channel.write(head, body, last=True)
        except (SocketClosed, ProtocolViolation) as error:
            self._link.end(error)
        finally:
            self._tasks.pop(channel.number, None)
            self._link.channels.pop(channel.number, None)

    async def _answer(self, channel: TunnelChannel) -> tuple[ResponseHead | FailureHead, bytes]:
        part = await channel.read(self._max_message + MAX_ADDED_BYTES)
        if part is None:
            raise ProtocolViolation("a request over the limit that it had named")
        ask, body = part
        if not isinstance(ask, RequestHead):
            raise ProtocolViolation("a stream that does not begin with a request")
        finite = False
        try:
            request = Request(ask.verb, Message(body) if body else None, ask.owner, ask.headers, ask.session, ask.moved)
            finite = not is_open_ended(request)
            self.calls += finite
            response = await self._endpoint.handle(request, _ReplyStream(channel))
        except Failure as failure:
            return _failed(failure), b""
        except Exception:
            log.exception("a request failed unexpectedly")
            return _failed(Failure(INTERNAL, "The runtime failed.")), b""
        finally:
            self.calls -= finite
        return ResponseHead(response.status, response.session), response.message.raw if response.message else b""


class _ReplyStream:
    """A request's `Stream`."""

    def __init__(self, channel: TunnelChannel) -> None:
        self._channel = channel

    def open(self, session: str | None = None) -> None:
        if not self._channel.begun:
            self._channel.write_now(OpenHead(session))

    async def send(self, message: Message) -> None:
        with suppress(SocketClosed):  # the endpoint learns of that when its request is cancelled
            await self._channel.write(MessageHead(), message.raw)


def _failed(failure: Failure) -> FailureHead:
    text = str(failure)[:4000].encode(errors="replace").decode()
    return FailureHead(failure.reason.name, failure.status, failure.reason.code, text, failure.outcome, failure.data)
