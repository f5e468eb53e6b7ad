"""Connector activities and API workflows, as the targets of platform servers' tools."""

from collections.abc import Callable

from trunkline_common.service.node import Node

from ..platform.targets import Target
from .activities import Activities
from .library import Library
from .workflows import Workflows


def targets(node: Node, changed: Callable[[], None]) -> dict[str, Target]:
    library = Library(node, changed)
    return {"activity": Activities(node, library), "apiWorkflow": Workflows(node, library)}
