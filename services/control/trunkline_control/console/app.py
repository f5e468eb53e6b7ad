"""Assembles the console from the modules in `pages`, and stands before each of them."""

import importlib
import pkgutil
from functools import partial
from http import HTTPStatus
from pathlib import Path

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route, Router

from trunkline_common.base.errors import Failure, Refusal
from trunkline_common.base.logs import trace_id
from trunkline_common.identity.signin import SignIn, login_url
from trunkline_common.service.node import Node
from trunkline_common.web.pages import Pages

from ..audit.refusals import record_refused_request
from ..problems import NOT_FOUND, as_failure
from . import pages, wording
from .routes import ORG, Page
from .settings import ConsoleSettings
from .visit import Visit

_TITLES = {403: "You do not have access", 404: "Not found", 409: "That cannot be done", 422: "That is not valid"}


class _Console:
    def __init__(self, node: Node, settings: ConsoleSettings) -> None:
        self._node = node
        self._settings = settings
        self._signin = SignIn(node.catalog, node.settings.public_url)
        self.pages = Pages(node.settings.public_url, "/console/_static", Path(__file__).parent)
        wording.teach(self.pages.environment)

    async def serve(self, page: Page, request: Request) -> Response:
        org = request.path_params.get("org")
        span = self._node.tracer.start(f"{request.method} /console", None, "SERVER")
        trace_id.set(span.trace_id)
        visit = None
        try:
            caller = await self._signin.caller(request, org)
            if caller is None:
                wanted = request.scope["raw_path"].decode("latin-1")
                query = request.scope["query_string"].decode("latin-1")
                back = f"{wanted}?{query}".rstrip("?") if request.method == "GET" else f"/console/{org or ''}"
                return RedirectResponse(login_url(back, org), 303)
            visit = Visit(request, self._node, caller, self.pages, self._settings)
            if request.method == "POST":
                visit.form = await self.pages.csrf.form(request, page.form_limit(visit))
                if await self._signin.caller(request, org) != caller:  # a form can be held back past a revocation
                    return RedirectResponse(login_url(visit.home, caller.org), 303)
            return await page.handle(visit)
        except Exception as error:
            return self._explain(request, visit, as_failure(error))
        finally:
            span.end(None)

    def _explain(self, request: Request, visit: Visit | None, failure: Failure) -> Response:
        status = failure.reason.status
        title = _TITLES.get(status) or HTTPStatus(status).phrase.capitalize()
        if visit is None:
            return self.pages.message(request, status, title, str(failure))
        record_refused_request(self._node, visit.caller, request, failure)
        return visit.render(
            "error.html", status, title=title, text=str(failure), trace=status >= 500 and trace_id.get()
        )

    async def sign_out(self, visit: Visit) -> Response:
        response = RedirectResponse(login_url(visit.home, visit.caller.org), 303)
        await self._signin.end(visit.request, response)
        return response


async def _home(visit: Visit) -> Response:
    return visit.redirect(visit.home)


async def _missing(_visit: Visit) -> Response:
    raise Refusal(NOT_FOUND, "The console has no such page.")


def build_console(node: Node, settings: ConsoleSettings) -> Router:
    console = _Console(node, settings)
    found = [Page("/", _home), Page(ORG + "/", _home), Page(ORG + "/sign-out", console.sign_out, ("POST",))]
    for module in pkgutil.iter_modules(pages.__path__):
        found += importlib.import_module(f"{pages.__name__}.{module.name}").routes
    found.sort(key=lambda page: ("{collection}" in page.path, "{name}" in page.path))  # the particular goes first
    found += [Page(ORG + "/{rest:path}", _missing)]
    routes: list[BaseRoute] = [Route(p.path, partial(console.serve, p), methods=p.methods) for p in found]
    return Router([Mount("/_static", console.pages.static.app), *routes], redirect_slashes=False)
