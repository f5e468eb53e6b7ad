"""Forwards requests of the `uipath` CLI. Its paths all start with a tenant, so an ingress cannot route them."""

import random
import re

from starlette.requests import Request
from starlette.responses import Response

from trunkline_common.bus.presence import Presence
from trunkline_common.net.forwarding import Forwarder

_NAME = r"[\w-]+"
_RUNTIME_PATHS = (
    rf"/{_NAME}/{_NAME}/agenthub_/(wsstunnel/negotiate|mcp/{_NAME}/(runtime/(start|abort)|in/messages|out/message))"
)
_MANAGEMENT_PATHS = rf"/{_NAME}/(portal_|{_NAME}/(orchestrator_|agenthub_/api))(/\w[\w.()-]*)+"
_SERVICES = (
    (re.compile(_RUNTIME_PATHS, re.ASCII), "relay", "/relay_/uipath"),
    (re.compile(_MANAGEMENT_PATHS, re.ASCII), "control", "/api/v1/uipath"),
)


async def forward(presence: Presence, forwarder: Forwarder, request: Request) -> Response | None:
    """None if the path is not one of that CLI's."""
    path = request.scope["path"]
    for pattern, service, prefix in _SERVICES:
        if pattern.fullmatch(path):
            peers = sorted(presence.instances(service), key=lambda peer: (peer.state != "ready", random.random()))
            return await forwarder.forward(request, [peer.url for peer in peers], prefix + path)
    return None
