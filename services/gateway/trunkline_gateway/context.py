"""What the gateway has learned about one HTTP request so far."""

import time
from dataclasses import dataclass, field

from trunkline_common.base.tracing import Span
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.message import Message

from .addresses import ServerAddress
from .capacity import Holding
from .connection import Connection


@dataclass(slots=True, eq=False)
class RequestContext:
    connection: Connection
    address: ServerAddress
    began: float = field(default_factory=time.perf_counter)
    token: str = field(default="", repr=False)
    caller: Caller | None = None
    message: Message | None = None
    batch: list[Message] | None = None
    resumed_id: str | None = None
    """The request, as JSON text, whose response this GET has come back for."""
    span: Span | None = None
    error_status: int | None = None
    """The status of the error that it ended with, even if that was sent with 200 or in a stream."""
    reason: str | None = None
    """Set if it ended with one of Trunkline's own errors."""
    holdings: list[tuple[Holding, int]] = field(default_factory=list)

    @property
    def messages(self) -> list[Message]:
        """Empty until a POST's body has been read and found valid."""
        return self.batch or ([self.message] if self.message else [])

    @property
    def holder(self) -> str:
        """Whose limits the holdings count against. Requests whose token could not be checked share one."""
        return self.caller.account if self.caller else ""
