"""What endpoints that wrap another need to know about requests' streams."""

from collections.abc import Callable
from dataclasses import dataclass

from trunkline_common.protocol.endpoint import Request, Stream
from trunkline_common.protocol.message import Message

from ..rpc import LISTEN


def is_open_ended(request: Request) -> bool:
    """Whether the request runs until one side ends it."""
    return request.verb == "GET" or (request.message is not None and request.message.method == LISTEN)


@dataclass(frozen=True, slots=True)
class RenamingStream:
    """Rewrites the id of the session that a stream opens."""

    stream: Stream
    rename: Callable[[str], str]

    def open(self, session: str | None = None) -> None:
        self.stream.open(session and self.rename(session))

    async def send(self, message: Message) -> None:
        await self.stream.send(message)
