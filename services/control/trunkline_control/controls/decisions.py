"""Explains whether a caller may call a tool, with the very functions that decide it."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from trunkline_common.base.errors import Failure, Refusal
from trunkline_common.base.units import format_duration
from trunkline_common.identity.tokens import Holder, groups_of, principal_of
from trunkline_common.model.kinds.people import AppSpec, UserSpec
from trunkline_common.model.kinds.servers import ServerSpec, pins_of
from trunkline_common.model.kinds.virtual import VirtualServer, is_shortened, offered_name, split_name
from trunkline_common.model.resource import Model, Problem, Ref, Resource, Scope, Tree
from trunkline_common.protocol.caller import Caller
from trunkline_common.service.node import Node
from trunkline_policy import access
from trunkline_policy.steps.rules import judge

from ..operations import get_server
from ..problems import NOT_FOUND, Invalid

Control = Literal["role", "disabled", "rules", "pins", "quota", "member"]
Finding = tuple[Control, bool, str]


class Check(Model):
    server: str
    control: Control
    passed: bool
    text: str


class Decision(Model):
    allowed: bool = Field(description="By what is configured and last seen. The server itself is not asked.")
    principal: str
    tool: str
    checks: list[Check]


def explain(node: Node, caller: Caller, ref: Ref, tool: str, principal: str | None = None) -> Decision:
    """Asking about someone else needs `Roles.View`."""
    server, tree = get_server(node, caller, ref), node.catalog
    subject = _subject(node, caller, ref.scope, principal) if principal else caller
    if isinstance(server.spec, VirtualServer):
        checks = list(_through_virtual(tree, subject, server, server.spec, tool))
    else:
        checks = _checks(server, _findings(tree, subject, server, tool))
    allowed = all(check.passed for check in checks)
    return Decision(allowed=allowed, principal=subject.principal, tool=tool, checks=checks)


def _subject(node: Node, caller: Caller, folder: Scope, principal: str) -> Caller:
    sort, _, name = principal.strip().casefold().rpartition(":")
    sort = sort or "user"
    if f"{sort}:{name}" == caller.principal:
        return caller
    access.require_manage(node.catalog, caller, folder, "Roles.View")
    if sort not in ("user", "app"):
        raise Invalid([Problem(("principal",), "must be user:NAME or app:NAME")])
    org = Scope(folder.org)
    holder: Holder | None = (
        node.catalog.get(UserSpec, org, name) if sort == "user" else node.catalog.get(AppSpec, org, name)
    )
    if holder is None:
        raise Refusal(NOT_FOUND, f"The organization has no {sort} named {name}.")
    groups = groups_of(node.catalog, holder)
    return Caller(org=folder.org, principal=principal_of(holder), uid=holder.uid, scheme="identity", groups=groups)


def _checks(server: Resource[ServerSpec], findings: Iterator[Finding] | list[Finding]) -> list[Check]:
    return [Check(server=server.ref.name, control=name, passed=passed, text=text) for name, passed, text in findings]


def _through_virtual(
    tree: Tree, caller: Caller, server: Resource[ServerSpec], spec: VirtualServer, tool: str
) -> Iterator[Check]:
    slug, name = split_name(tool)
    if is_shortened(name):
        raise Invalid([Problem(("tool",), f"is a shortened name; give {slug}__ and the member's own name for it")])
    yield from _checks(server, _findings(tree, caller, server, offered_name(slug, name) if name else tool))
    member = tree.get(ServerSpec, server.ref.scope, slug) if name and slug in spec.members else None
    if member is None:
        names = ", ".join(f"{slug}__" for slug in spec.members)
        yield from _checks(server, [("member", False, f"Its tools' names begin with one of {names}.")])
    elif not spec.members[slug].offers(name):
        yield from _checks(server, [("member", False, f"{name} is not among the tools chosen from {slug}.")])
    else:
        yield from _checks(server, [("member", True, f"It is the tool {name} of {slug}.")])
        yield from _checks(member, _findings(tree, caller, member, name))


def _findings(tree: Tree, caller: Caller, server: Resource[ServerSpec], tool: str) -> Iterator[Finding]:
    spec = server.spec
    try:
        access.require_call(tree, caller, server)
        roles = " and ".join(sorted(access.roles_of(tree, caller, server.ref.scope)))
        yield "role", True, f"{caller.principal} is {roles} in {server.ref.scope.folder}."
    except Failure as failure:
        yield "role", False, str(failure)
    if spec.disabled:
        yield "disabled", False, "The server is disabled."
    yield "rules", *_by_rules(spec, caller, tool)
    if spec.pin_tools:
        yield "pins", *_by_pins(tree, server, tool)
    if limit := spec.rate_limit:
        yield "quota", True, f"Each caller may make {limit.calls} calls per {format_duration(limit.per)}."


def _by_rules(spec: ServerSpec, caller: Caller, tool: str) -> tuple[bool, str]:
    allowed, number = judge(spec.rules, caller, tool)
    if number:
        rule = spec.rules[number - 1]
        verb = "allows" if allowed else "denies"
        return allowed, f"Rule {number} {verb} {', '.join(rule.tools)} to {', '.join(rule.principals)}."
    if not allowed:
        return False, "The server has allow rules, and none covers this caller and tool."
    return True, "No rule denies it." if spec.rules else "The server has no rules."


def _by_pins(tree: Tree, server: Resource[ServerSpec], tool: str) -> tuple[bool, str]:
    pins = pins_of(tree, server)
    if pins is None:
        return True, "The tools will be pinned as they are when the server is first used."
    if tool in pins.pending:
        return False, f"The tool {'has changed' if tool in pins.approved else 'is new'}, and awaits approval."
    return (True, "The tool is approved.") if tool in pins.approved else (False, "No tool of that name is approved.")
