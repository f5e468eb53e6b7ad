"""Remote servers: the saved URL and headers, and nothing of the caller's."""

from urllib.parse import urlsplit

from trunkline_common.mcp.endpoint import Endpoint
from trunkline_common.node import Node
from trunkline_common.resources.base import Resource
from trunkline_common.resources.kinds.remote import RemoteServer
from trunkline_runtime.http import HttpEndpoint
from trunkline_runtime.saved_headers import SavedHeaders

from .server_type import ServerType


class Remote(ServerType):
    def __init__(self, node: Node) -> None:
        self._node = node

    def open(self, server: Resource[RemoteServer]) -> Endpoint:
        node, url = self._node, server.spec.url
        pool = node.egress.session(urlsplit(url).hostname or "")
        headers = SavedHeaders(node, server) if server.spec.headers else None
        return HttpEndpoint(url, pool, node.settings.max_message, headers)


def build(node: Node) -> ServerType:
    return Remote(node)
