"""How a signed-in browser is known. The auth service sets the cookie; any service can read it.

Its value is a token with an audience of its own, so it is revoked like any other and is no good as a bearer token.
"""

from urllib.parse import urlencode

import jwt
from starlette.requests import HTTPConnection
from starlette.responses import Response

from ..base.errors import Failure
from ..protocol.caller import Caller
from ..store.catalog import Catalog
from .revocation import revoke
from .verifier import Verifier

SESSION_AUDIENCE = "trunkline.session"


def login_url(next_path: str, org: str | None = None) -> str:
    """The sign-in page, which then sends the browser to `next_path` on this origin."""
    return "/identity_/login?" + urlencode({"next": next_path} | ({"org": org} if org else {}))


class SignIn:
    def __init__(self, catalog: Catalog, public_url: str) -> None:
        self._catalog = catalog
        self._verifier = Verifier(catalog, public_url, {"identity": SESSION_AUDIENCE})
        self.secure = public_url.startswith("https:")
        self._cookie = "__Host-trunkline_session" if self.secure else "trunkline_session"

    async def caller(self, request: HTTPConnection, org: str | None = None) -> Caller | None:
        """Who is signed in (to `org`, when given). Raises `Failure` only if the database cannot say."""
        self._catalog.require_fresh()
        if self._cookie not in request.cookies:
            return None
        try:
            return await self._verifier.verify(request.cookies[self._cookie], org)
        except Failure:
            return None

    def begin(self, response: Response, token: str, lifetime: float) -> None:
        response.set_cookie(self._cookie, token, int(lifetime), secure=self.secure, httponly=True, samesite="lax")

    async def end(self, request: HTTPConnection, response: Response) -> None:
        """Sign out: the cookie goes, and a copy of it is refused."""
        if caller := await self.caller(request):
            claims = jwt.decode(request.cookies[self._cookie], options={"verify_signature": False})
            await revoke(self._catalog, caller.org, claims["jti"], claims["exp"])
        response.delete_cookie(self._cookie, secure=self.secure, httponly=True)
