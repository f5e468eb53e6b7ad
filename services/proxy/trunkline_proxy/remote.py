"""Remote servers: the saved URL and headers, and nothing of the caller's."""

from urllib.parse import urlsplit

from trunkline_common.mcp.endpoint import Endpoint
from trunkline_common.node import Node
from trunkline_common.resources.base import Resource
from trunkline_common.resources.kinds.remote import RemoteServer
from trunkline_runtime.http import HttpEndpoint
from trunkline_runtime.saved_headers import SavedHeaders


def remote_endpoint(node: Node, server: Resource[RemoteServer]) -> Endpoint:
    url = server.spec.url
    pool = node.egress.session(urlsplit(url).hostname or "")
    headers = SavedHeaders(node, server) if server.spec.headers else None
    return HttpEndpoint(url, pool, node.settings.max_message, headers)
