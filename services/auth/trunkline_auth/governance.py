"""The tenant's policies, applied at consent, at code exchange and at refresh."""

from trunkline_common.identity.tokens import Holder, groups_of, principal_of
from trunkline_common.model.kinds.places import TenantSpec
from trunkline_common.model.resource import Scope

from .clients import Client
from .context import Auth
from .errors import OAuthError
from .policies import allows_dynamic_clients, requires_resource
from .targets import Target, invalid_target


class Blocked(OAuthError):
    """The policy `mcp-dynamic-clients` does not allow the client."""


def governance_path(org: str) -> str:
    return f"/console/{org}/governance"


def _require_readable_groups(auth: Auth, tenant: Scope) -> None:
    """Anyone may be in a group that cannot be read, and so under the policies that the tenant sets for it."""
    org = Scope(tenant.org)
    found = auth.catalog.get(TenantSpec, org, tenant.tenant)
    for group in auth.catalog.unreadable.of_kind("group", org):
        if found and f"group:{group.ref.folded.name}" in found.spec.policy_overrides:
            raise group.refusal()


def enforce(auth: Auth, step: str, client: Client, holder: Holder, target: Target | None) -> None:
    if target is None:
        return
    _require_readable_groups(auth, target.tenant)
    principal = principal_of(holder)
    who = (auth.catalog, target.tenant, principal, groups_of(auth.catalog, holder))
    if client.kind == "mcp" and not allows_dynamic_clients(*who):
        auth.audit(step, target.tenant, principal, client.id, target=target.url, refused="mcp-dynamic-clients")
        place = auth.public_url + governance_path(target.tenant.org)
        text = f"The policy mcp-dynamic-clients is off for this user. An administrator can turn it on at {place}"
        raise Blocked("invalid_grant", text)
    if target.slug is None and requires_resource(*who):
        auth.audit(step, target.tenant, principal, client.id, target=target.url, refused="require-resource")
        raise invalid_target("The policy require-resource is on. Send the server's URL as resource.")
