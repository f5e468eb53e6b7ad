"""The side of a link that sends requests. It trusts nothing that comes back."""

from trunkline_common.base.errors import (
    BAD_REPLY,
    MESSAGE_TOO_LARGE,
    OVERLOADED,
    REPLY_TOO_LARGE,
    Failure,
    Outcome,
    Reason,
    Refusal,
)
from trunkline_common.base.fair_share import FairShare
from trunkline_common.protocol.endpoint import Request, Response, Stream
from trunkline_common.protocol.message import Message

from ..throttle import Throttle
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

TUNNEL_LOST = Reason("tunnel_lost", 502, "The tunnel to the runtime or relay agent broke during the call.")
MAX_STREAMS = 10_000
_AUTH_STATUSES = (401, 407)  # never passed on: a client would think that its own token was refused


class TunnelClient:
    """The `Endpoint` at the other end of a link. Give `take` to `TunnelLink.run`."""

    def __init__(self, link: TunnelLink, max_message: int) -> None:
        self._link, self._max_message = link, max_message
        self._opened = 0
        self._shares = FairShare(MAX_STREAMS)

    def take(self, frame: Frame) -> None:
        channel = self._link.channels.get(frame.stream)
        if channel is None:
            raise ProtocolViolation("an answer to a request that is not its own")
        ending = frame.type in (FrameType.LAST, FrameType.CANCEL)
        if ending and not channel.abandoned and (frame.type is FrameType.CANCEL or not channel.sent_last):
            raise ProtocolViolation("the end of a stream before its time")
        if frame.type is not FrameType.CANCEL:
            channel.take(frame)
        if channel.abandoned:  # nobody reads it, and the other side may never confirm
            channel.drop_unread()
        if ending:
            del self._link.channels[frame.stream]

    async def handle(self, request: Request, stream: Stream) -> Response:
        link, account = self._link, request.caller.account if request.caller else request.owner
        if len(link.channels) >= MAX_STREAMS or not self._shares.admits(account):
            raise Refusal(OVERLOADED, f"The tunnel has no room for this caller among its {MAX_STREAMS} requests.")
        if request.message and len(request.message.raw) > self._max_message + MAX_ADDED_BYTES:
            raise Refusal(MESSAGE_TOO_LARGE, "The message is too large for the tunnel.")
        self._opened += 1
        channel = link.channels[self._opened] = TunnelChannel(link, self._opened)
        ask = RequestHead(request.verb, request.owner, request.headers, request.session, request.moved)
        self._shares.take(account)
        try:
            await channel.write(ask, request.message.raw if request.message else b"", last=True)
            return await self._read_answer(channel, request, stream)
        except (SocketClosed, ProtocolViolation) as error:
            link.end(error)
            why = f"it sent {error}" if isinstance(error, ProtocolViolation) else error
            outcome: Outcome = "unknown" if channel.sent_last else "not_started"
            raise Failure(TUNNEL_LOST, f"The tunnel to the server ended: {why}.", outcome) from None
        finally:
            self._shares.give_back(account)
            if not channel.begun:
                del link.channels[channel.number]
            elif not channel.got_last:
                channel.abandon()
                channel.drop_unread()

    async def _read_answer(self, channel: TunnelChannel, request: Request, stream: Stream) -> Response:
        pace = Throttle()
        while part := await channel.read(self._max_message):
            match part:
                case OpenHead(session), b"":
                    stream.open(session)
                case MessageHead(), body:
                    await stream.send(_message(body))
                case ResponseHead(status, session), body:
                    return _response(request, status, _message(body) if body else None, session)
                case FailureHead() as failed, b"":
                    raise _failure(failed)
                case _:
                    raise ProtocolViolation("a part that does not belong in an answer")
            await pace.message(len(part[1]))
        raise Failure(REPLY_TOO_LARGE, f"The server sent a message of more than {self._max_message} bytes.")


def _message(body: bytes) -> Message:
    try:
        return Message(body)
    except (ValueError, RecursionError):
        raise ProtocolViolation("something that is not JSON-RPC") from None


def _response(request: Request, status: int, message: Message | None, session: str | None) -> Response:
    if status in _AUTH_STATUSES:
        raise Failure(BAD_REPLY, f"The server answered with the status {status}.")
    asked = request.message
    if asked and asked.is_request and status < 300:
        if message is None or not message.is_response:
            raise Failure(BAD_REPLY, "The server accepted a request and gave no response.")
        if "result" in message.fields and message.id != asked.id and not _same_id(message, asked):
            raise ProtocolViolation("an answer to a request that is not its own")
    return Response(status, message, session)


def _same_id(one: Message, other: Message) -> bool:
    try:
        return bool(one.key == other.key)
    except (ValueError, RecursionError):
        return False


def _failure(failed: FailureHead) -> Failure:
    status = 502 if failed.status in _AUTH_STATUSES else failed.status
    reason = Reason.named(failed.reason, status, failed.code)
    return Failure(reason, failed.text, failed.outcome, data=failed.data, status=status)
