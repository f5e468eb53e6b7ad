"""Functions for the tests to publish."""

from __future__ import annotations

import asyncio
import datetime
import enum
import logging
import os
import subprocess
import sys
from dataclasses import dataclass, field

print("a module may print while it loads")


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


@dataclass
class Stop:
    town: str
    day: datetime.date


@dataclass
class Trip:
    stops: list[Stop]
    size: Size = Size.SMALL
    home: Stop | None = None


@dataclass
class Summary:
    weekdays: list[int]
    size: Size
    last: Stop | None


@dataclass
class Tree:
    children: list[Tree] = field(default_factory=list)


def add(a: int, b: int = 1) -> int:
    """Add two numbers: <b>exactly</b>."""
    return a + b


def plan(trip: Trip) -> Summary:
    stops = [*trip.stops, *filter(None, [trip.home])]
    return Summary([stop.day.weekday() for stop in stops], Size[trip.size.name], stops[-1] if stops else None)


def depth(tree: Tree) -> int:
    return 1 + max(map(depth, tree.children), default=0)


def nothing() -> None:
    return None


async def count(to: int, progress, then_wait: float = 0) -> dict[str, int]:
    logging.warning("counting with %s", os.environ.get("API_KEY"))
    for number in range(1, to + 1):
        progress(number, to, f"at {number}")
        progress(0)
    await asyncio.sleep(then_wait)
    return {"counted": to}


def misbehave(how: str) -> int:
    if how == "raise":
        raise ValueError(f"refused {os.environ['API_KEY']} and {os.environ['TRUNKLINE_ACCESS_TOKEN']}")
    if how == "exit":
        os._exit(3)
    if how == "noise":
        print('{"output": {"result": 0}}')
        subprocess.run(["echo", "from a child"], check=True)
        return len(sys.stdin.read()) + 7
    return "x" * 9 * 2**20 if how == "flood" else how
