"""The tunnel's wire format. Nothing here touches a socket.

A frame is one binary WebSocket message: a type byte, a stream number of four bytes, and a payload. Stream 0 carries
notices about the tunnel itself, each a JSON object. The dialling side says `Hello`, and gets `Welcome` or `Goodbye`.

Every other stream is one request. The client side numbers them upward from 1 and sends one part, `RequestHead`. The
server side sends `OpenHead` and `MessageHead` parts, then ends the stream with `ResponseHead` or `FailureHead`, or
confirms a `CANCEL` with its own. A part is the length of its JSON head, the head, and an MCP message as its sender
wrote it, cut into frames.

Each direction of a stream starts with `WINDOW` bytes of credit. A frame costs its payload and `FRAME_COST`, and the
receiver gives credit back as it uses what it got. So a slow reader holds up only its own stream.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct

from trunkline_common.base.errors import Failure, Outcome, Reason, Refusal
from trunkline_common.protocol import rawjson
from trunkline_common.protocol.endpoint import Verb

VERSION = 1
PATH = "/relay_/tunnel"
MAX_FRAME = 2**20
MAX_HEAD = 2**18
MAX_HEAD_DEPTH = 64
CHUNK = 2**16
WINDOW = 2**19
FRAME_COST = 128
MAX_ADDED_BYTES = 2**16
"""What the platform may add to a request that was within the message limit when it arrived."""

_HEADER = struct.Struct("!BI")
_NUMBER = struct.Struct("!I")


class ProtocolViolation(Exception):
    """The other side broke the protocol. The text never repeats what it sent."""


class FrameType(IntEnum):
    NOTICE = 0
    MORE = 1  # a piece of a part
    PART = 2  # the piece that completes a part
    LAST = 3  # the piece that completes the sender's last part
    CREDIT = 4
    CANCEL = 5


class Frame(NamedTuple):
    type: FrameType
    stream: int
    payload: bytes = b""

    def encode(self) -> bytes:
        return _HEADER.pack(self.type, self.stream) + self.payload

    @classmethod
    def decode(cls, data: bytes | str) -> "Frame":
        if isinstance(data, str) or not _HEADER.size <= len(data) <= MAX_FRAME or data[0] > FrameType.CANCEL:
            raise ProtocolViolation("something that is not a frame")
        kind, stream = _HEADER.unpack_from(data)
        if (kind == FrameType.NOTICE) != (stream == 0):
            raise ProtocolViolation("a frame on the wrong stream")
        return cls(FrameType(kind), stream, data[_HEADER.size :])

    @property
    def cost(self) -> int:
        return len(self.payload) + FRAME_COST


def credit_frame(stream: int, amount: int) -> Frame:
    return Frame(FrameType.CREDIT, stream, _NUMBER.pack(amount))


def credit_of(frame: Frame) -> int:
    if len(frame.payload) != _NUMBER.size:
        raise ProtocolViolation("malformed credit")
    return int.from_bytes(frame.payload)


class _Tagged(Struct, tag=str.lower, rename="camel", omit_defaults=True):
    """The tag on the wire is the class name in lower case, unless given. Readers ignore unknown fields."""


Line = Annotated[str, Meta(max_length=200)]
Session = Annotated[str, Meta(pattern=r"\A[\x21-\x7e]{1,2048}\Z")]


class Hello(_Tagged):
    version: int
    kind: Line
    key: Annotated[str, Meta(min_length=16, max_length=200)]
    """Random, and the same after a reconnect. The tunnel's id derives from it, and does not reveal it."""
    params: dict[str, Any] = {}
    host: Line = ""
    owners: list[Line] = []


class Welcome(_Tagged):
    id: str
    max_message: int
    details: dict[str, Any] = {}


class Ping(_Tagged):
    pass


class Token(_Tagged):
    """Takes the place of the token that the tunnel was opened with."""

    token: str


class Holds(_Tagged):
    """The owners whose sessionless requests should come back to this tunnel."""

    owners: list[Line]


class Restart(_Tagged):
    """The relay instance is stopping. Dial again within so many seconds; calls in flight end on this connection."""

    within: float


class Leaving(_Tagged):
    """The dialling side is stopping for good, and wants no new work."""


class Goodbye(_Tagged):
    reason: str
    text: str
    status: int
    """As in HTTP: after 401 dial again with a new token, after 409 or 5xx later, and otherwise not at all."""

    @classmethod
    def of(cls, failure: Failure) -> "Goodbye":
        return cls(failure.reason.name, str(failure), failure.status)

    def failure(self) -> Failure:
        return Refusal(Reason.named(self.reason, self.status), self.text, status=self.status)


class RequestHead(_Tagged, tag="ask"):
    verb: Verb
    owner: str
    headers: dict[str, str] = {}
    session: str | None = None
    moved: bool = False


class OpenHead(_Tagged, tag="opened"):
    session: Session | None = None


class MessageHead(_Tagged, tag="said"):
    pass


class ResponseHead(_Tagged, tag="answered"):
    status: Annotated[int, Meta(ge=200, le=599)] = 200
    session: Session | None = None


class FailureHead(_Tagged, tag="failed"):
    reason: Annotated[str, Meta(pattern=r"\A[a-z_]{1,60}\Z")]
    status: Annotated[int, Meta(ge=200, le=599)]
    code: Annotated[int, Meta(ge=-(2**31), le=2**31)]
    text: str
    outcome: Outcome
    data: dict[str, Any] = {}


Notice = Hello | Welcome | Ping | Token | Holds | Restart | Leaving | Goodbye
Head = RequestHead | OpenHead | MessageHead | ResponseHead | FailureHead
_notices: msgspec.json.Decoder[Notice] = msgspec.json.Decoder(Notice)
_heads: msgspec.json.Decoder[Head] = msgspec.json.Decoder(Head)


def notice_frame(notice: Notice) -> Frame:
    return Frame(FrameType.NOTICE, 0, msgspec.json.encode(notice))


def notice_of(frame: Frame) -> Notice:
    try:
        return _notices.decode(frame.payload if frame.type is FrameType.NOTICE else b"")
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise ProtocolViolation("a malformed notice") from None


def cut(stream: int, head: Head, body: bytes, *, last: bool) -> Iterator[Frame]:
    """The frames of one part."""
    encoded = msgspec.json.encode(head)
    data = b"".join((_NUMBER.pack(len(encoded)), encoded, body))
    ending = FrameType.LAST if last else FrameType.PART
    for start in range(0, len(data), CHUNK):
        yield Frame(FrameType.MORE if start + CHUNK < len(data) else ending, stream, data[start : start + CHUNK])


def join(pieces: list[bytes]) -> tuple[Head, bytes]:
    """The part that these payloads make."""
    data = b"".join(pieces)
    end = _NUMBER.size + int.from_bytes(data[: _NUMBER.size])
    if end > min(len(data), MAX_HEAD):
        raise ProtocolViolation("a part with a head of the wrong length")
    head = data[_NUMBER.size : end]
    with suppress(ValueError, msgspec.DecodeError, RecursionError):
        if not rawjson.deeper_than(head, MAX_HEAD_DEPTH):  # an error's data has to be encoded again
            return _heads.decode(head), data[end:]
    raise ProtocolViolation("a part with a malformed head")
