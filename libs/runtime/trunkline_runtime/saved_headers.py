"""The headers that are saved with a remote server."""

from collections.abc import Mapping

from trunkline_common.assets import resolve_assets, uses_mounted
from trunkline_common.errors import Reason, Refusal
from trunkline_common.mcp.endpoint import Request
from trunkline_common.node import Node
from trunkline_common.resources.base import Resource
from trunkline_common.resources.kinds.remote import RemoteServer, header_value
from trunkline_common.resources.secrets import reveal

BAD_HEADER = Reason("header_invalid", 502, "An asset in one of the server's headers holds a line break.")


class SavedHeaders:
    """A server's headers with their assets filled in, worked out again after each catalog change."""

    def __init__(self, node: Node, server: Resource[RemoteServer]) -> None:
        self._node = node
        self._server = server
        self._revision = -1
        self._headers: dict[str, str] = {}

    async def __call__(self, request: Request) -> Mapping[str, str]:
        catalog = self._node.catalog
        if self._revision != catalog.revision:
            keys = self._node.settings.require_store_keys()
            saved = reveal(self._server, keys).headers
            headers = resolve_assets(saved, self._server.ref.scope, catalog, keys).values
            self._headers = {name: _sendable(name, value) for name, value in headers.items()}
            self._revision = -1 if uses_mounted(saved, self._server.ref.scope, catalog) else catalog.revision
        return self._headers


def _sendable(name: str, value: str) -> str:
    try:
        return header_value(value.strip())
    except ValueError:
        raise Refusal(BAD_HEADER, f"The header {name} holds a line break or another control character.") from None
