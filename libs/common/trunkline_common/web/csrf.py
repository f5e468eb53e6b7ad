"""Cross-site request forgery: a form must come from our origin and repeat a cookie that other sites cannot read."""

import hmac
import secrets

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from ..base.errors import Reason, Refusal

FIELD = "csrf"
MAX_FORM = 1024 * 1024

FORM_REFUSED = Reason("form_refused", 403, "A form was not sent from one of Trunkline's own pages.")
FORM_TOO_LARGE = Reason("form_too_large", 413, "A form is over its size limit, or does not state its size.")


class Csrf:
    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._secure = origin.startswith("https:")
        # The prefix stops a sibling subdomain from planting the cookie.
        self._cookie = "__Host-trunkline-csrf" if self._secure else "trunkline-csrf"

    def token(self, request: Request) -> str:
        return request.cookies.get(self._cookie) or secrets.token_urlsafe(24)

    def remember(self, request: Request, response: Response, token: str) -> None:
        if request.cookies.get(self._cookie) != token:
            response.set_cookie(self._cookie, token, secure=self._secure, httponly=True, samesite="lax")

    async def form(self, request: Request, limit: int = MAX_FORM) -> FormData:
        """The posted form. Raises `Failure` unless one of our pages sent it."""
        if request.headers.get("origin", self._origin) != self._origin:
            raise Refusal(FORM_REFUSED, f"Forms are accepted only from pages at {self._origin}.")
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > limit:
            raise Refusal(FORM_TOO_LARGE, f"This form takes at most {limit // 1024} KiB.")
        form = await request.form()
        expected = request.cookies.get(self._cookie, "")
        if not expected or not hmac.compare_digest(expected.encode(), str(form.get(FIELD, "")).encode()):
            raise Refusal(FORM_REFUSED, "This form has expired. Go back, reload the page and send it again.")
        return form
