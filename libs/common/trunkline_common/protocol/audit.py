"""The audit trail's records: CloudEvents that say who did what and how it ended, never with what arguments."""

from datetime import UTC, datetime
from typing import Literal

import msgspec

from ..base.ids import new_id

OPERATOR = "operator"
"""The principal of whoever changes the store directly, with the command line."""
AuditType = Literal["trunkline.call", "trunkline.change", "trunkline.auth"]


class AuditData(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    org: str
    tenant: str = ""
    folder: str = ""
    principal: str = ""
    """Empty when the caller is not known."""
    started_by: str | None = None
    """For a job: the user or app that started it."""
    client_id: str | None = None
    action: str
    """A call's method; `create`, `update` or `delete`; or a step of signing in."""
    target: str = ""
    """A call's server, or the kind and name of what changed."""
    name: str | None = None
    """The tool, prompt or resource."""
    outcome: Literal["ok", "tool_error", "error", "refused", "failed"] = "ok"
    """`error` is the server's own JSON-RPC error; `refused` did not start; `failed` may have run."""
    reason: str | None = None
    duration_ms: float | None = None
    trace_id: str | None = None


class AuditEvent(msgspec.Struct, kw_only=True):
    specversion: str = "1.0"
    id: str
    """A record may be delivered, or even written, more than once under one id."""
    source: str
    type: AuditType
    time: datetime
    data: AuditData


def new_event(service: str, type: AuditType, data: AuditData, event_id: str | None = None) -> AuditEvent:
    source = f"/trunkline/{service}"
    return AuditEvent(id=event_id or new_id(), source=source, type=type, time=datetime.now(UTC), data=data)
