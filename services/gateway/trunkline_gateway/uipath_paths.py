"""The `uipath` CLI puts every path under a tenant's, where no ingress can tell whose it is."""

import random
import re

from starlette.requests import Request
from starlette.responses import Response

from trunkline_common.net.forwarding import Forwarder
from trunkline_common.service.node import Node

_NAME = r"[\w-]+"
_RUNNING = (
    rf"/{_NAME}/{_NAME}/agenthub_/(wsstunnel/negotiate|mcp/{_NAME}/(runtime/(start|abort)|in/messages|out/message))"
)
_MANAGING = rf"/{_NAME}/(portal_|{_NAME}/(orchestrator_|agenthub_/api))(/\w[\w.()-]*)+"
_SERVICES = (
    (re.compile(_RUNNING, re.ASCII), "relay", "/relay_/uipath"),
    (re.compile(_MANAGING, re.ASCII), "control", "/api/v1/uipath"),
)


async def forward(node: Node, forwarder: Forwarder, request: Request) -> Response | None:
    """None if the path is not one of them."""
    path = request.scope["path"]
    for pattern, service, prefix in _SERVICES:
        if pattern.fullmatch(path):
            peers = sorted(node.presence.instances(service), key=lambda peer: (peer.state != "ready", random.random()))
            return await forwarder.forward(request, [peer.url for peer in peers], prefix + path)
    return None
