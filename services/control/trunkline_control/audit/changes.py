"""The audit records of changes, and of attempts at them that were refused."""

from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakSet

from trunkline_common.base.errors import Failure
from trunkline_common.base.logs import trace_id
from trunkline_common.model.resource import CONTAINERS, Ref, Scope
from trunkline_common.protocol.audit import OPERATOR, AuditData, AuditEvent, new_event
from trunkline_common.protocol.caller import Caller
from trunkline_common.service.node import Node

from ..difference import Difference

_recorded: WeakSet[Failure] = WeakSet()


def _record(caller: Caller | None, ref: Ref, action: str, name: str | None = None) -> AuditData:
    scope = ref.inside if ref.kind in CONTAINERS else ref.scope
    return AuditData(
        org=scope.org,
        tenant=scope.tenant,
        folder=scope.folder,
        principal=caller.principal if caller else OPERATOR,
        started_by=caller.started_by if caller else None,
        client_id=caller.client_id if caller else None,
        action=action,
        target=f"{ref.kind} {ref.name}",
        name=name,
        trace_id=trace_id.get(),
    )


def change_event(caller: Caller | None, ref: Ref, action: str, name: str | None = None) -> AuditEvent:
    return new_event("control", "trunkline.change", _record(caller, ref, action, name))


def event_of(change: Difference, caller: Caller | None) -> AuditEvent:
    """An update names the keys that it changed, and none of their values."""
    keys = dict.fromkeys(field.path.partition(".")[0] for field in change.fields if change.action == "update")
    return change_event(caller, change.ref, change.action, ", ".join(keys) or None)


def record_refusal(
    node: Node, caller: Caller, ref: Ref, action: str, failure: Failure, name: str | None = None
) -> None:
    """Once for each failure, and in the caller's own organization, so that nobody can write to another's trail."""
    if failure.status != 403 or failure in _recorded:
        return
    _recorded.add(failure)
    data = _record(caller, ref, action, name)
    if data.org != caller.org:
        data.org, data.tenant, data.folder = Scope(caller.org)
    data.outcome, data.reason = "refused", failure.reason.name
    node.audit.record("trunkline.change", data)


@contextmanager
def refusals_recorded(node: Node, caller: Caller, ref: Ref, action: str) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        record_refusal(node, caller, ref, action, failure)
        raise
