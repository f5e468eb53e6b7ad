"""Errors. A failed call has a stable reason, and an outcome that says whether repeating it is safe."""

import re
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import msgspec

Outcome = Literal["not_started", "unknown"]
GATEWAY_ERROR = -31000  # MCP reserves -32768 to -32000
_SECONDS = re.compile(r"[0-9]{1,9}")


class SettingsError(Exception):
    """A setting is missing or malformed. The text names it and never repeats its value."""


@dataclass(frozen=True)
class Reason:
    """One value of `error.data.reason`. Declare it beside the code that raises it; the manual lists them all."""

    name: str
    status: int
    meaning: str
    code: int = GATEWAY_ERROR
    declared: bool = field(default=True, compare=False)

    all: ClassVar[dict[str, "Reason"]] = {}

    def __post_init__(self) -> None:
        if self.declared and self.all.setdefault(self.name, self) != self:
            raise ValueError(f"the reason {self.name} is declared twice")

    @classmethod
    def named(cls, name: str, status: int, code: int = GATEWAY_ERROR) -> "Reason":
        """A reason that another process reported, which this one may never have imported."""
        return cls.all.get(name) or cls(name, status, "", code, declared=False)


class Failure(Exception):
    """A call ends with this error. Its text is shown to the caller, so it holds no secret.

    The call may have run, unless this is a `Refusal`.
    """

    outcome: Outcome = "unknown"

    def __init__(
        self,
        reason: Reason,
        text: str,
        outcome: Outcome | None = None,
        *,
        data: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
        status: int | None = None,
    ) -> None:
        super().__init__(text)
        self.reason = reason
        self.outcome = outcome or self.outcome
        self.data = dict(data or {})
        self.headers = dict(headers or {})
        self.status = status or reason.status
        # The delay may come in `headers` or `data`, and is sent in both: the client of a stream sees no header.
        stated = str(self.headers.pop("retry-after", self.data.pop("retryAfter", "")))
        if (valid := _SECONDS.fullmatch(stated)) or self.status in (429, 503):
            self.data["retryAfter"] = int(stated) if valid else 1
            self.headers["retry-after"] = str(self.data["retryAfter"])

    def to_json(self, request_id: bytes | None, trace_id: str) -> bytes:
        """The JSON-RPC error response. `request_id` is the id as the request spelled it."""
        data = self.data | {"reason": self.reason.name, "outcome": self.outcome, "traceId": trace_id}
        error = {"code": self.reason.code, "message": str(self).encode(errors="replace").decode(), "data": data}
        return msgspec.json.encode({"jsonrpc": "2.0", "id": msgspec.Raw(request_id or b"null"), "error": error})


class Refusal(Failure):
    """The call did not start, so it is safe to repeat. Raise it only before the call has been passed on."""

    outcome = "not_started"


INTERNAL = Reason("internal_error", 500, "A fault in Trunkline. The logs have it under the trace id.", -32603)
OVERLOADED = Reason("overloaded", 503, "A service is at one of its limits.")
SERVER_NOT_FOUND = Reason("server_not_found", 404, "The folder has no server with that slug.")
SESSION_NOT_FOUND = Reason("session_not_found", 404, "The session ended or is not this caller's. Initialize again.")
MESSAGE_TOO_LARGE = Reason("message_too_large", 413, "The request is over `TRUNKLINE_MAX_MESSAGE`.")
REPLY_TOO_LARGE = Reason("reply_too_large", 502, "The server sent a message over `TRUNKLINE_MAX_MESSAGE`.")
BAD_REPLY = Reason("upstream_bad_reply", 502, "The server answered with something that is not MCP.")
CANCELLED = Reason("cancelled", 200, "The client cancelled the request.")
DRAINING = Reason("draining", 503, "The instance that had the call is stopping.")
NOT_STARTED_IN_TIME = Reason("start_timeout", 503, "The call could not start within `TRUNKLINE_START_TIMEOUT`.")
UPSTREAM_LOST = Reason("upstream_lost", 502, "The server went away before it answered.")
