"""Cleaning up after the instances of this service that died."""

from collections.abc import Callable, Coroutine
from typing import Any

import sqlalchemy as sa

from trunkline_common.service.node import Node

CHECK_SECONDS = 30


def on_peer_death(node: Node, clean_up: Callable[[str], Coroutine[Any, Any, None]]) -> None:
    """Have `clean_up` called with the id of each instance of this service that dies."""

    def died(instance: str) -> None:
        if instance.startswith(f"{node.name}-"):
            node.tasks.spawn(clean_up(instance))

    node.presence.on_death(died)


def watch_instances(node: Node, with_open_rows: sa.Select[str]) -> None:
    """Have presence report the instances that the query selects, even if they died before this one started."""

    async def expect() -> None:
        async with node.store.read() as connection:
            for instance in await connection.scalars(with_open_rows.distinct()):
                node.presence.expect(instance)

    node.tasks.spawn(expect())
    node.tasks.every(CHECK_SECONDS, expect)
