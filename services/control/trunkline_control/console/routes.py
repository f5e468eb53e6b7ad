"""How a module in `pages` declares its addresses."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from starlette.responses import Response

from trunkline_common.web.csrf import MAX_FORM

from .context import PageContext

ORG = "/{org}"
TENANT = ORG + "/tenants/{tenant}"
FOLDER = TENANT + "/folders/{folder}"
SERVER = FOLDER + "/servers/{name}"
NEW = "/+new"  # no resource's name starts with a plus

Handler = Callable[[PageContext], Awaitable[Response]]


class PageRoute(NamedTuple):
    path: str
    handle: Handler
    methods: tuple[str, ...] = ("GET",)
    form_limit: Callable[[PageContext], int] = lambda _: MAX_FORM
    """The largest form in bytes. Called before the form is read, and may refuse."""


class Routes(list[PageRoute]):
    def get(self, *paths: str) -> Callable[[Handler], Handler]:
        return self._adder(paths, ("GET",))

    def post(self, *paths: str) -> Callable[[Handler], Handler]:
        return self._adder(paths, ("POST",))

    def form(self, *paths: str) -> Callable[[Handler], Handler]:
        """A page that shows a form and takes it."""
        return self._adder(paths, ("GET", "POST"))

    def _adder(self, paths: tuple[str, ...], methods: tuple[str, ...]) -> Callable[[Handler], Handler]:
        def add(handle: Handler) -> Handler:
            self.extend(PageRoute(path, handle, methods) for path in paths)
            return handle

        return add
