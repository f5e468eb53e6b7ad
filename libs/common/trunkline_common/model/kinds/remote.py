"""Remote servers: a Streamable HTTP URL behind our authentication."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from ...base.secret_texts import REFERENCE
from ...protocol import tunnels
from ..assets import CONTROL_CHARACTER, missing_assets
from ..resource import Problem, Ref, Tree, kinds
from ..saved_values import HeaderText, protect_query
from .relays import relay_problems
from .servers import Server, ServerSpec

_OWN_HEADERS = re.compile(r"host|content-(length|type)|accept|connection|transfer-encoding|last-event-id|mcp-.*", re.I)


def _http_url(text: str) -> str:
    try:
        url = urlsplit(text)
        port = url.port
    except ValueError:  # its text would repeat a part of the URL
        raise ValueError("has no valid host and port") from None
    if url.scheme not in ("http", "https") or not url.hostname or port == 0 or re.search(r"[\x00-\x20]", text):
        raise ValueError("must be an http:// or https:// URL")
    if url.username is not None:
        raise ValueError("must not hold a user name or password; put them in a header")
    return text


def _without_references(url: str) -> str:
    return REFERENCE.sub("asset", url)


def _url_with_assets(text: str) -> str:
    if re.match(r"[^/]*//[^/?#]*%ASSETS/", text, re.I):
        raise ValueError("may refer to an asset in its path or query, but not in its host")
    _http_url(_without_references(text))
    return protect_query(text)


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
        raise ValueError("is not a valid header name")
    if _OWN_HEADERS.fullmatch(name):
        raise ValueError("is a header that the protocol sets")
    return name


def _header_value(value: str) -> str:
    if CONTROL_CHARACTER.search(value):
        raise ValueError("must not hold a line break or another control character")
    return value


HttpUrl = Annotated[str, AfterValidator(_http_url)]
SecretUrl = Annotated[HttpUrl, AfterValidator(protect_query)]
"""Its query is stored encrypted."""
UrlWithAssets = Annotated[str, AfterValidator(_url_with_assets)]
"""A `SecretUrl` whose path and query may refer to assets."""
Headers = dict[Annotated[str, AfterValidator(_header_name)], Annotated[HeaderText, AfterValidator(_header_value)]]


class RemoteServer(ServerSpec):
    type: Literal["remote"]
    url: UrlWithAssets = Field(
        description="The server's Streamable HTTP endpoint. Its path and query may refer to `%ASSETS/Name%`."
    )
    headers: Headers = Field({}, description="Sent with every request. A value may refer to `%ASSETS/Name%`.")
    relay: str | None = Field(
        None, title="Connect through relay", description="A relay of the tenant, if the URL is in a private network."
    )
    connection: str | None = Field(
        None, description="A connection of the folder. Each request then carries its OAuth token."
    )

    @property
    def executor(self) -> str:
        return "relay" if self.relay else "proxy"

    def requires(self, server: Server, session: str | None) -> str | None:
        scope = server.ref.scope
        return tunnels.agents_of(scope.org, scope.tenant, self.relay) if self.relay else None

    def problems(self, ref: Ref, tree: Tree) -> Iterator[Problem]:
        yield from super().problems(ref, tree)
        yield from missing_assets(self.headers, ("headers",), ref.scope, tree)
        yield from missing_assets({"url": self.url}, (), ref.scope, tree)
        if self.relay:
            yield from relay_problems(self.relay, _without_references(self.url), ref.scope, tree)
        if self.connection and (self.relay or "authorization" in map(str.lower, self.headers)):
            yield Problem(("connection",), "cannot go with a relay or an Authorization header")
        if self.connection and tree.get(kinds()["connection"].spec, ref.scope, self.connection) is None:
            yield Problem(("connection",), f"the folder {ref.scope.folder} has no connection named {self.connection}")
