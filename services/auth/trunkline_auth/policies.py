"""Deciding a tenant's policies for one user: their own setting, else their groups', else the tenant's."""

from collections.abc import Callable, Iterable

from trunkline_common.model.kinds.places import Policies, TenantSpec
from trunkline_common.model.resource import Scope, Tree


def allows_dynamic_clients(tree: Tree, tenant: Scope, principal: str, groups: Iterable[str]) -> bool:
    """Only if the deciding level says yes and nothing at that level says no."""
    return _deciding(tree, tenant, principal, groups, lambda policies: policies.mcp_dynamic_clients) == {True}


def requires_resource(tree: Tree, tenant: Scope, principal: str, groups: Iterable[str]) -> bool:
    return True in _deciding(tree, tenant, principal, groups, lambda policies: policies.require_resource)


def _deciding(
    tree: Tree, tenant: Scope, principal: str, groups: Iterable[str], read: Callable[[Policies], bool | None]
) -> set[bool]:
    found = tree.get(TenantSpec, Scope(tenant.org), tenant.tenant)
    if found is None:
        return set()
    overrides = found.spec.policy_overrides
    for level in ([overrides.get(principal)], map(overrides.get, groups), [found.spec.policies]):
        if values := {value for policies in level if policies and (value := read(policies)) is not None}:
            return values
    return set()
