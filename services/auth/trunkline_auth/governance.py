"""The tenant's policies on clients, applied at consent, at code exchange and at refresh."""

from collections.abc import Iterable

from trunkline_common.identity.tokens import Holder, groups_of, principal_of
from trunkline_common.model.kinds.containers import Policies, TenantSpec
from trunkline_common.model.resource import Scope
from trunkline_common.store.catalog import Catalog

from .clients.lookup import OAuthClient
from .context import Auth, auth_event
from .errors import OAuthError, invalid_target
from .targets import TargetResource


class ClientNotAllowed(OAuthError):
    """The policy `mcp-dynamic-clients` does not allow the client."""


def governance_path(org: str) -> str:
    return f"/console/{org}/governance"


def enforce(auth: Auth, step: str, client: OAuthClient, holder: Holder, target: TargetResource | None) -> None:
    if target is None:
        return
    tenant, principal = target.tenant, principal_of(holder)
    levels = _policy_levels(auth.catalog, tenant, holder)
    # Where a user's groups disagree, the stricter value wins.
    allowed = _first_set({policies.mcp_dynamic_clients for policies in level} for level in levels) == {True}
    needs_resource = True in _first_set({policies.require_resource for policies in level} for level in levels)
    if client.kind == "mcp" and not allowed:
        auth.audit(auth_event(step, tenant, principal, client.id, target=target.url, refused="mcp-dynamic-clients"))
        place = auth.public_url + governance_path(tenant.org)
        text = f"The policy mcp-dynamic-clients is off for this user. An administrator can turn it on at {place}"
        raise ClientNotAllowed("invalid_grant", text)
    if target.slug is None and needs_resource:
        auth.audit(auth_event(step, tenant, principal, client.id, target=target.url, refused="require-resource"))
        raise invalid_target("The policy require-resource is on. Send the server's URL as resource.")


def _policy_levels(catalog: Catalog, tenant: Scope, holder: Holder) -> list[list[Policies]]:
    """The holder's own settings, their groups', and the tenant's, in order of precedence."""
    org = Scope(tenant.org)
    found = catalog.get(TenantSpec, org, tenant.tenant)
    overrides = found.spec.policy_overrides if found else {}
    for group in catalog.unreadable.of_kind("group", org):  # anyone may be a member of a group that cannot be read
        if f"group:{group.ref.folded.name}" in overrides:
            raise group.refusal()
    names = ([principal_of(holder)], groups_of(catalog, holder))
    levels = [[overrides[name] for name in level if name in overrides] for level in names]
    return [*levels, [found.spec.policies]] if found else []


def _first_set(levels: Iterable[set[bool | None]]) -> set[bool | None]:
    """A policy's values at the first level that sets it."""
    return next(filter(None, (values - {None} for values in levels)), set())
