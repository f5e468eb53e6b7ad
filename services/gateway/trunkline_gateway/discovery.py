"""Tells a client where to get a token."""

from urllib.parse import quote

from trunkline_common.errors import Failure
from trunkline_common.node import Node
from trunkline_common.tokens import TOKEN_INVALID

from .addresses import ServerAddress
from .connection import Connection

PREFIX = "/.well-known/oauth-protected-resource"


def challenge(node: Node, address: ServerAddress, failure: Failure) -> str | None:
    """The WWW-Authenticate value for one of the gateway's own 401 or 403 answers."""
    if "scope" in failure.data:
        return f'Bearer error="insufficient_scope", scope="{failure.data["scope"]}"'
    if failure.status == 401:
        error = ', error="invalid_token"' if failure.reason is TOKEN_INVALID else ""
        return f'Bearer realm="{quote(address.org)}"{error}'
    return None


async def serve(node: Node, connection: Connection, path: str) -> None:
    """Answers a request whose path starts with `PREFIX`."""
    await connection.respond(404)
