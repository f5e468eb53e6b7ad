"""Turning a server off and on."""

from trunkline_common.model import secrets
from trunkline_common.model.resource import Ref, parse
from trunkline_common.protocol.caller import Caller
from trunkline_common.service.node import Node

from .. import permissions
from ..audit.changes import change_event, refusals_recorded
from ..operations import get_resource


async def set_disabled(node: Node, caller: Caller, ref: Ref, disabled: bool) -> None:
    """This passes the planner by, so that no other fault of the server's can stand in the way of stopping it."""
    action = "disable" if disabled else "enable"
    with refusals_recorded(node, caller, ref, action):
        permissions.require(node.catalog, caller, ref, "Edit")
    async with node.catalog.change() as change:
        stored = secrets.document(get_resource(node, caller, ref).spec)
        await change.put(ref, parse(ref.kind, stored | {"disabled": disabled}))
        if change.edits:
            change.record(change_event(caller, ref, action))
