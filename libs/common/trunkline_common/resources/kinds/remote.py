"""Remote servers: a Streamable HTTP URL behind our authentication."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from ... import tunnels
from ...assets import missing_assets
from ..base import Problem, Ref, Resource, Tree, kinds
from ..secrets import SensitiveText
from .relays import relay_problems
from .servers import ServerSpec

_OWN_HEADERS = re.compile(r"host|content-(length|type)|accept|connection|transfer-encoding|last-event-id|mcp-.*", re.I)


def _http_url(text: str) -> str:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or re.search(r"[\x00-\x20]", text):
        raise ValueError("must be an http:// or https:// URL")
    if url.username is not None:
        raise ValueError("must not hold a user name or password; put them in a header")
    return text


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
        raise ValueError("is not a valid header name")
    if _OWN_HEADERS.fullmatch(name):
        raise ValueError("is a header that the protocol sets")
    return name


def header_value(value: str) -> str:
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
        raise ValueError("must not hold a line break or another control character")
    return value


HttpUrl = Annotated[str, AfterValidator(_http_url)]
Headers = dict[Annotated[str, AfterValidator(_header_name)], Annotated[SensitiveText, AfterValidator(header_value)]]


class RemoteServer(ServerSpec):
    type: Literal["remote"]
    url: HttpUrl = Field(description="The server's Streamable HTTP endpoint.")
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

    def requires(self, server: Resource[ServerSpec], session: str | None) -> str | None:
        scope = server.ref.scope
        return tunnels.agents_of(scope.org, scope.tenant, self.relay) if self.relay else None

    def problems(self, ref: Ref, tree: Tree) -> Iterator[Problem]:
        yield from super().problems(ref, tree)
        yield from missing_assets(self.headers, ("headers",), ref.scope, tree)
        if self.relay:
            yield from relay_problems(self.relay, self.url, ref.scope, tree)
        if self.connection and (self.relay or "authorization" in map(str.lower, self.headers)):
            yield Problem(("connection",), "cannot go with a relay or an Authorization header")
        if self.connection and tree.get(kinds()["connection"].spec, ref.scope, self.connection) is None:
            yield Problem(("connection",), f"the folder {ref.scope.folder} has no connection named {self.connection}")
