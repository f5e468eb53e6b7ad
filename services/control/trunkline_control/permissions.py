"""The permission that each action on a resource needs. It never depends on whether the resource exists."""

from typing import Literal

from trunkline_common.model.resource import CONTAINERS, Ref, Scope, Tree, kinds
from trunkline_common.protocol.caller import Caller
from trunkline_policy import access

Verb = Literal["View", "Create", "Edit", "Delete"]


def require(tree: Tree, caller: Caller, ref: Ref, verb: Verb) -> None:
    access.require_manage(tree, caller, *_needed(ref, verb))


def allowed(tree: Tree, caller: Caller, ref: Ref, verb: Verb) -> bool:
    return access.may_manage(tree, caller, *_needed(ref, verb))


def _needed(ref: Ref, verb: Verb) -> tuple[Scope, str | None]:
    """Viewing or editing a container needs a role in it; creating or deleting it needs one in its parent."""
    subject = kinds()[ref.kind].permission
    inside = ref.kind == "org" or (ref.kind in CONTAINERS and verb in ("View", "Edit"))
    return ref.inside if inside else ref.scope, subject and f"{subject}.{verb}"
