"""An external app acting as itself (RFC 6749, 4.4)."""

from typing import Any

from .. import scopes
from ..governance import enforce
from ..targets import choose_target
from .issuing import GrantedAccess, TokenRequest, issue, token_event


async def handle(request: TokenRequest) -> dict[str, Any]:
    app, params = request.client.app, request.params
    assert app is not None  # no other client has this grant type
    scope = scopes.for_app(params.get("scope", ""), app.spec.application_scopes, "applicationScopes")
    target = choose_target(request.auth.public_url, params.get("resource"), request.authority.tenant or app.ref.scope)
    enforce(request.auth, "token", request.client, app, target)
    access = GrantedAccess(app, scope, target, request.client.revision)
    answer = await issue(request, access)
    request.auth.audit(token_event(request, access, "token"))
    return answer
