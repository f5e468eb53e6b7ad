"""Reading the requests of OAuth clients, and answering them in JSON."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any
from urllib.parse import parse_qsl

from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from trunkline_common.base.errors import Failure, SettingsError
from trunkline_common.store.database import UNAVAILABLE

from .context import Auth
from .errors import OAuthError, invalid_request, try_later

Handler = Callable[[Auth, Request], Awaitable[Response]]
MAX_BODY = 16 * 1024
_NO_STORE = {"Cache-Control": "no-store", "Pragma": "no-cache"}
# These endpoints read no cookie, so a page on any origin (a browser-based client, a CLI's callback page) may call them.
_ANY_ORIGIN = Middleware(CORSMiddleware, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["*"])


class OAuthParams(dict[str, str]):
    """A request's parameters. An empty one counts as absent, and none may be repeated (RFC 6749, 3.1)."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        for name, value in pairs:
            if value and self.setdefault(name, value) != value:
                code = "invalid_target" if name == "resource" else "invalid_request"
                raise OAuthError(code, f"Send the parameter {name} only once.")

    def __missing__(self, name: str) -> str:
        raise invalid_request(f"The parameter {name} is required.")


async def read_body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            raise OAuthError("invalid_request", f"The request is over {MAX_BODY // 1024} KiB.", 413)
    return body


async def read_params(request: Request) -> OAuthParams:
    if not request.headers.get("content-type", "").lower().startswith("application/x-www-form-urlencoded"):
        raise invalid_request("Send the parameters as application/x-www-form-urlencoded.")
    return OAuthParams(parse_qsl((await read_body(request)).decode(errors="replace")))


def reply(content: dict[str, Any], status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse(content, status, _NO_STORE | (headers or {}))


async def call_handler(handler: Handler, auth: Auth, request: Request) -> Response:
    """Run a handler so that every expected failure is an `OAuthError`."""
    try:
        return await handler(auth, request)
    except Failure as failure:
        if failure.reason.status != 503:
            raise OAuthError("invalid_request", str(failure), failure.reason.status) from None
        raise try_later(str(failure)) from None
    except ClientDisconnect:
        raise invalid_request("The request's body did not arrive.") from None
    except SettingsError as error:
        raise try_later(str(error)) from None
    except UNAVAILABLE:
        raise try_later("The database is unreachable. Try again shortly.") from None


def json_routes(auth: Auth, method: str, paths: Iterable[str], handler: Handler) -> list[Route]:
    async def endpoint(request: Request) -> Response:
        try:
            if request.method.replace("HEAD", "GET") != method:
                raise OAuthError("invalid_request", f"Use {method}.", 405, {"Allow": method})
            return await call_handler(handler, auth, request)
        except OAuthError as error:
            return reply(error.fields, error.status, error.headers)

    return [Route(path, endpoint, methods=["GET", "POST", "OPTIONS"], middleware=[_ANY_ORIGIN]) for path in paths]
