"""A function gets the types that its hints name, and what it returns is what its schema promised."""

import datetime
import decimal
import enum
import ipaddress
import json
import uuid
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NewType

import pytest
from pydantic import TypeAdapter
from typing_extensions import TypeAliasType

from trunkline_jobs.functions.runner import from_json, to_json

DAY = datetime.date(2026, 1, 31)


class Size(enum.Enum):
    SMALL = "small"


class Point(NamedTuple):
    x: float
    seen: datetime.date


@dataclass
class Cat:
    name: str


@dataclass
class Dog:
    name: str
    breed: str = ""


@dataclass
class Debit:
    kind: Literal["debit"]


@dataclass
class Credit:
    kind: Literal["credit"]


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Any, {"a": [1]}),
        (bytes, b"abc"),
        (datetime.datetime, datetime.datetime(2026, 1, 31, 12, tzinfo=datetime.UTC)),
        (datetime.timedelta, datetime.timedelta(days=400, minutes=1, seconds=0.5)),
        (datetime.timedelta, datetime.timedelta(seconds=-100)),
        (datetime.timedelta, datetime.timedelta()),
        (decimal.Decimal, decimal.Decimal("1.10")),
        (uuid.UUID, uuid.UUID(int=7)),
        (Path, Path("a/b")),
        (ipaddress.IPv4Address, ipaddress.IPv4Address("192.0.2.1")),
        (Point, Point(1.5, DAY)),
        (tuple[int, datetime.date], (1, DAY)),
        (frozenset[Size], frozenset([Size.SMALL])),
        (deque[datetime.date], deque([DAY])),
        (Sequence[Cat], [Cat("Tom")]),
        (dict[int, Annotated[Cat, "a note"]], {1: Cat("Tom")}),
        (NewType("Day", datetime.date), DAY),
        (TypeAliasType("Cats", list[Cat]), [Cat("Tom")]),
        (int | datetime.date, DAY),
        (str | list[Cat], [Cat("Tom")]),
        (Literal["all"] | datetime.date, DAY),
        (Cat | Dog, Dog("Rex", "collie")),
        (Cat | Dog | None, Cat("Tom")),
        (Debit | Credit, Credit("credit")),
    ],
    ids=str,
)
def test_values_cross_as_pydantic_writes_and_reads_them(hint, value):
    adapter = TypeAdapter(hint)
    assert repr(from_json(hint, adapter.dump_python(value, mode="json"))) == repr(value)
    assert adapter.validate_json(json.dumps(value, default=to_json)) == value


def test_a_literal_may_name_a_member_of_an_enum():
    assert from_json(Literal[Size.SMALL], "small") is Size.SMALL
