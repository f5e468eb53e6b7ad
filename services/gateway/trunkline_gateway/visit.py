"""What the gateway has learned about one HTTP request so far."""

import time
from dataclasses import dataclass, field

from trunkline_common.mcp.message import Message
from trunkline_common.telemetry.tracing import Span
from trunkline_common.tokens import Caller

from .addresses import ServerAddress
from .capacity import Holding
from .connection import Connection


@dataclass(slots=True, eq=False)
class Visit:
    connection: Connection
    address: ServerAddress
    began: float = field(default_factory=time.perf_counter)
    token: str = field(default="", repr=False)
    caller: Caller | None = None
    message: Message | None = None
    span: Span | None = None
    reason: str | None = None
    """Set if it ended with one of Trunkline's own errors."""
    holdings: list[tuple[Holding, int]] = field(default_factory=list)
