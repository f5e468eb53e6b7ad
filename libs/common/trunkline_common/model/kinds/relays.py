"""Relays: ways into a private network, each through the tunnels that its agents dial."""

import re
from collections.abc import Iterator
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from ...base.url_prefixes import lies_under
from ..resource import Level, Problem, Ref, Scope, Spec, Tree, kind
from .containers import find_folder
from .principals import Principal, missing_principals


def endpoint_url(text: str) -> str:
    if not lies_under(text, [text]) or re.search(r"[?#*]", text) or urlsplit(text).port == 0:
        raise ValueError("must be an http:// or https:// URL with no user name, query, wildcard or dot segment")
    return text


@kind("relay", Level.TENANT, key="relays")
class RelaySpec(Spec):
    description: str = Field("", max_length=500, description="Shown in the console.")
    endpoints: list[Annotated[str, AfterValidator(endpoint_url)]] = Field(
        [],
        max_length=200,
        description="What servers may reach through it: each of these URLs, and any below it.",
        examples=[["http://wiki.corp.internal:8000/mcp"]],
    )
    agents: list[Principal] = Field(
        [], description="Who may run its agent besides administrators: `app:NAME`, `user:NAME` or `group:NAME`."
    )
    folders: list[str] = Field(
        [], description="If any paths are listed, only servers in these folders, or in folders inside them, may use it."
    )

    def problems(self, ref: Ref, tree: Tree) -> Iterator[Problem]:
        yield from missing_principals(self.agents, ref, tree, "agents")
        for index, path in enumerate(self.folders):
            if find_folder(tree, ref.scope._replace(folder=path)) is None:
                yield Problem(("folders", index), f"the tenant has no folder {path}")


def relay_problems(name: str, url: str, folder: Scope, tree: Tree) -> Iterator[Problem]:
    """Why a server in that folder may not reach the URL through the relay."""
    relay = tree.get(RelaySpec, folder._replace(folder=""), name)
    if relay is None:
        yield Problem(("relay",), f"the tenant has no relay named {name}")
    elif relay.spec.folders and not any(place.folder in relay.spec.folders for place in folder.folders_upward()):
        yield Problem(("relay",), f"the relay {name} does not list the folder {folder.folder}")
    elif not lies_under(url, relay.spec.endpoints):
        yield Problem(("url",), f"is not among the endpoints of the relay {name}")
