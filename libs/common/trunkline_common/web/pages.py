"""Rendering a page, with the headers that keep it from being framed, cached or scripted."""

import zlib
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from .csrf import Csrf

if TYPE_CHECKING:
    from jinja2 import Environment

_HERE = Path(__file__).parent
_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)


class Pages:
    """One service's pages. `home` is the folder that holds its `templates` and, if it has any, its `static` files.

    Browsers apply `form-action` to the redirects that follow a form, so a service whose forms end at an OAuth
    client or an identity provider sets `forms_leave`.
    """

    def __init__(self, origin: str, static_path: str, home: Path, *, forms_leave: bool = False) -> None:
        self.csrf = Csrf(origin)
        self.headers = {
            "content-security-policy": _POLICY if forms_leave else f"{_POLICY}; form-action 'self'",
            "x-frame-options": "DENY",
            "x-content-type-options": "nosniff",
            "referrer-policy": "same-origin",
            "cache-control": "no-store",
        }
        self._static_path = static_path
        self._homes = (home, _HERE)

    @property
    def static(self) -> Mount:
        """The route that serves the stylesheet, the logo and the service's own files."""
        files = StaticFiles()
        files.all_directories = [home / "static" for home in self._homes]
        return Mount(self._static_path, files)

    @cached_property
    def environment(self) -> "Environment":
        from jinja2 import Environment, FileSystemLoader, StrictUndefined

        environment = Environment(
            loader=FileSystemLoader([home / "templates" for home in self._homes]),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        # The checksum in each address makes browsers fetch a file again after an upgrade.
        environment.globals["static"] = {
            file.name: f"{self._static_path}/{file.name}?v={zlib.crc32(file.read_bytes()):x}"
            for home in self._homes
            for file in home.glob("static/*")
        }
        return environment

    def render(self, request: Request, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
        token = self.csrf.token(request)
        html = self.environment.get_template(template).render(context, csrf=token)
        response = HTMLResponse(html.encode(errors="replace"), status, self.headers)
        self.csrf.remember(request, response, token)
        return response

    def message(
        self, request: Request, status: int, title: str, text: str, link: tuple[str, str] | None = None
    ) -> HTMLResponse:
        """A card that says one thing. `link` is a label and an address."""
        return self.render(request, "web/message.html", status, title=title, text=text, link=link)
