"""Turning a server off and on."""

from trunkline_common.model import secrets
from trunkline_common.model.resource import Ref, parse

from ..actor import Actor
from ..audit.changes import change_event
from ..audit.refusals import refusals_recorded
from ..operations import get_resource


async def set_disabled(actor: Actor, ref: Ref, disabled: bool) -> None:
    """Bypasses the planner, so that a server with other validation errors can still be disabled."""
    action = "disable" if disabled else "enable"
    with refusals_recorded(actor, ref, action):
        actor.require_allowed(ref, "Edit")
    async with actor.catalog.change() as change:
        stored = secrets.document(get_resource(actor, ref).spec)
        await change.put(ref, parse(ref.kind, stored | {"disabled": disabled}))
        if change.edits:
            change.record(change_event(actor.caller, ref, action))
