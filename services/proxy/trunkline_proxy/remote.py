"""Remote servers: the saved URL, headers and connection. The caller's own token never gets there."""

from functools import partial
from urllib.parse import urlsplit

from trunkline_common.mcp.endpoint import Endpoint, Request
from trunkline_common.node import Node
from trunkline_common.resources.base import Resource
from trunkline_common.resources.kinds.remote import RemoteServer
from trunkline_runtime.http import HttpEndpoint
from trunkline_runtime.saved_headers import SavedHeaders

from .connections.endpoints import Authorized, Connecting
from .connections.logins import Login
from .server_type import ServerType


class Remote(ServerType):
    def __init__(self, node: Node) -> None:
        self._node = node

    def open(self, server: Resource[RemoteServer]) -> Endpoint:
        node, url = self._node, server.spec.url
        pool = node.egress.session(urlsplit(url).hostname or "")
        headers = SavedHeaders(node, server) if server.spec.headers else None
        endpoint = HttpEndpoint(url, pool, node.settings.max_message, headers)
        return Authorized(endpoint, partial(self._login, server)) if server.spec.connection else endpoint

    def front(self, server: Resource[RemoteServer], bridged: Endpoint) -> Endpoint:
        return Connecting(bridged, partial(self._login, server)) if server.spec.connection else bridged

    def _login(self, server: Resource[RemoteServer], request: Request) -> Login:
        spec = server.spec
        return Login(self._node, server.ref.scope, spec.connection or "", request.caller, spec.url, is_server=True)


def build(node: Node) -> ServerType:
    return Remote(node)
