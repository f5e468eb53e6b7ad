"""The user's personal access tokens, and the clients that they have authorized."""

from urllib.parse import urlsplit

from starlette.responses import Response

from trunkline_common.base.errors import Failure
from trunkline_common.store.grants import Grant

from ... import credentials
from ..routes import NEW, ORG, Routes
from ..visit import Visit

routes = Routes()

_DAYS = {"7": "7 days", "30": "30 days", "90": "90 days", "365": "1 year"}


@routes.get(ORG + "/tokens")
async def listing(visit: Visit) -> Response:
    return await _page(visit)


async def _page(visit: Visit, secret: str = "") -> Response:
    found = await credentials.list_grants(visit)
    tokens = [grant for grant in found if grant.kind == "personal"]
    grants = [(grant, _describe_access(grant)) for grant in found if grant.kind != "personal"]
    return visit.render("tokens.html", tokens=tokens, grants=grants, secret=secret)


def _describe_access(grant: Grant) -> str:
    if grant.resource is None:
        return "What your roles allow"
    _org, tenant, *server = urlsplit(grant.resource).path.strip("/").split("/")
    return f"The server {server[-1]} in {tenant}" if server else f"Every server in {tenant}"


@routes.form(ORG + "/tokens" + NEW)
async def create(visit: Visit) -> Response:
    error, scopes = "", ["OR.Execution", "OR.Jobs"]
    if visit.posted:
        scopes, days = [str(scope) for scope in visit.form.getlist("scopes")], visit.entered("days")
        try:
            lifetime = int(days) if days in _DAYS else 0
            _, token = await credentials.create_token(visit, visit.node.minter, visit.entered("name"), scopes, lifetime)
            return await _page(visit, token)
        except Failure as failure:
            if failure.reason != credentials.CREDENTIAL_INVALID:
                raise
            error = str(failure)
    return visit.render("token.html", 422 if error else 200, error=error, scopes=scopes, days=_DAYS.items())


@routes.post(ORG + "/tokens/{name}/revoke")
async def revoke(visit: Visit) -> Response:
    await credentials.revoke_grant(visit, visit.name)
    return visit.redirect(f"{visit.home}/tokens", "revoked")
