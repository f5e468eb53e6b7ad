"""The tenant's policies, applied at consent, at code exchange and at refresh."""

from trunkline_common.policies import allows_dynamic_clients, requires_resource
from trunkline_common.tokens import Holder, groups_of, principal_of

from .clients import Client
from .context import Auth
from .errors import OAuthError
from .targets import Target, invalid_target


class Blocked(OAuthError):
    """The policy `mcp-dynamic-clients` does not allow the client."""


def governance_path(org: str) -> str:
    return f"/console/{org}/governance"


def enforce(auth: Auth, step: str, client: Client, holder: Holder, target: Target | None) -> None:
    if target is None:
        return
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
