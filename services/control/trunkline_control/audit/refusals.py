"""Records a request to change something that was refused before any operation could say what it was for."""

from starlette.requests import HTTPConnection

from trunkline_common.base.errors import Failure
from trunkline_common.model.resource import Scope
from trunkline_common.protocol.caller import Caller
from trunkline_common.service.node import Node

from ..declarations import container_of
from ..operations import folder_named
from .changes import record_refusal


def record_refused_request(node: Node, caller: Caller, request: HTTPConnection, failure: Failure) -> None:
    method, named = request.scope["method"], request.path_params
    if method in ("GET", "HEAD"):
        return
    place = Scope(caller.org)
    if named.get("org") == caller.org and "tenant" in named:  # the trail must not show what another's key stands for
        place = folder_named(node, caller.org, named["tenant"], named.get("folder", ""))
    record_refusal(node, caller, container_of(place), method, failure, request.scope["path"])
