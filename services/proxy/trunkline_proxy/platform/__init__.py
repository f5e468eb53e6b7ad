"""Platform servers: processes, API workflows and connector activities as tools."""

from trunkline_common.service.node import Node

from ..server_type import ServerType


def build(node: Node) -> ServerType:
    from .server import PlatformServers

    return PlatformServers(node)
