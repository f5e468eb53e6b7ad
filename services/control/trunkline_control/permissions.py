"""The permission that each action on a resource needs. It never depends on whether the resource exists."""

from typing import Literal

from trunkline_common.base.errors import Failure
from trunkline_common.model.resource import Ref, Tree, kinds
from trunkline_common.protocol.caller import Caller
from trunkline_policy import access

from .declarations import CONTAINERS

Verb = Literal["View", "Create", "Edit", "Delete"]


def require(tree: Tree, caller: Caller, ref: Ref, verb: Verb) -> None:
    """A container is viewed and edited from inside, but made and deleted from the place around it."""
    subject = kinds()[ref.kind].permission
    inside = ref.kind == "org" or (ref.kind in CONTAINERS and verb in ("View", "Edit"))
    access.require_manage(tree, caller, ref.inside if inside else ref.scope, subject and f"{subject}.{verb}")


def allowed(tree: Tree, caller: Caller, ref: Ref, verb: Verb) -> bool:
    try:
        require(tree, caller, ref, verb)
    except Failure:
        return False
    return True
