"""What each service does on Kafka, as the least ACLs that let it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from .topics import GROUPS, TOPICS

OPERATOR = "operator"
"""Whoever runs `trunkline migrate` and `trunkline doctor`."""


class Use(NamedTuple):
    reads: frozenset[str]
    writes: frozenset[str]


def _use(reads: str = "", writes: str = "") -> Use:
    return Use(frozenset({"presence", *reads.split()}), frozenset({"presence", "audit", *writes.split()}))


# A caller also writes to executors' mailboxes, to detach and resume; an executor to its own kind's, to cancel.
USES = {
    "gateway": _use(reads="replies bodies", writes="calls proxy jobs relay bodies"),
    "dispatcher": _use(reads="calls", writes="proxy jobs relay replies"),
    "proxy": _use(reads="proxy replies bodies", writes="calls proxy jobs relay replies bodies"),
    "jobs": _use(reads="jobs bodies", writes="jobs replies bodies"),
    "relay": _use(reads="relay bodies", writes="relay replies bodies"),
    "auth": _use(),
    "control": _use(reads="audit"),
}


class Grant(NamedTuple):
    service: str
    resource: Literal["topic", "group"]
    name: str
    """Without the prefix."""
    operations: list[str]


def grants() -> Iterator[Grant]:
    for service, use in USES.items():
        for topic in TOPICS:
            if operations := ["Read"] * (topic in use.reads) + ["Write"] * (topic in use.writes):
                yield Grant(service, "topic", topic, operations)
        yield from (Grant(service, "group", group, ["Read"]) for topic, group in GROUPS.items() if topic in use.reads)
    for topic in TOPICS:
        manage = ["Create", "Alter", "AlterConfigs", "Describe", "DescribeConfigs"]
        yield Grant(OPERATOR, "topic", topic, manage + ["Read"] * (topic == "presence"))
    yield from (Grant(OPERATOR, "group", group, ["Describe"]) for group in GROUPS.values())
