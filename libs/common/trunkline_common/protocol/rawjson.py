"""Splits JSON objects into members without decoding the values, so that edits leave everything else as it was."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import count, takewhile
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from ..base.errors import Failure, Reason
from .json_shape import deeper_than as deeper_than
from .json_shape import more_values_than

TOO_MANY_VALUES = Reason("too_many_values", 502, "JSON that Trunkline has to take apart has too many keys or values.")
MAX_MEMBERS = 10_000
MAX_VALUES = 1_000_000

_T = TypeVar("_T")
_members = msgspec.json.Decoder(dict[str, Raw]).decode
_SHORTEST_MEMBER = len(b'"":1,')
_BEFORE_MEMBER = re.compile(rb'\s*[{,]\s*("(?:[^"\\]++|\\.)*+")\s*:\s*')
_BEFORE_ITEM = re.compile(rb"\s*[\[,]\s*")
# msgspec is many times faster than `json` but refuses two things that real servers send: half of a surrogate pair
# (JavaScript cutting a string inside an emoji) and NaN (Python). In such a message, the parts are found in a copy
# that has valid JSON of the same length in those places, and are then cut from the original.
_STAND_INS = {b"\\ud": b"\\u0", b"\\uD": b"\\u0", b"NaN": b"[ ]", b"-Infinity": b"[       ]", b"Infinity": b"[      ]"}


class TooManyValues(Failure, ValueError):
    """Catch it as a `ValueError` to treat it as malformed JSON. Otherwise it ends the call with its own reason."""

    def __init__(self, what: str) -> None:
        super().__init__(TOO_MANY_VALUES, what)


class TooDeep(ValueError):
    pass


def members(data: bytes | Raw) -> dict[str, Raw]:
    """The members of a JSON object; of two with one key, the last. Raises ValueError for anything else."""
    if len(data) <= MAX_MEMBERS * _SHORTEST_MEMBER:
        try:
            return _members(data)
        except (msgspec.DecodeError, RecursionError):
            pass
    found = _cut(data, _parse_leniently(data, _member_values), _BEFORE_MEMBER)
    return {value(before[1]): raw for before, raw in found}


def items(data: bytes | Raw, limit: int) -> list[Raw]:
    """The items of a JSON array of at most `limit`. Raises ValueError for anything else."""
    found = _cut(data, _parse_leniently(data, lambda text: _item_values(text, limit)), _BEFORE_ITEM)
    return [raw for _, raw in found]


def _member_values(data: bytes | Raw) -> list[Raw]:
    """Includes the values of repeated keys. The hook that makes each key stops the parser at the first one too many."""
    numbers = count(1)

    def new_key(_type: type, _text: str) -> _Key:
        if next(numbers) > MAX_MEMBERS:
            raise OverflowError
        return _Key()

    try:
        return list(msgspec.json.decode(data, type=dict[_Key, Raw], dec_hook=new_key).values())
    except OverflowError:
        raise TooManyValues(f"an object has more than {MAX_MEMBERS:,} keys") from None
    except msgspec.ValidationError:
        raise ValueError("expected a JSON object") from None


class _Key:
    """Equal only to itself."""


def _item_values(data: bytes | Raw, limit: int) -> list[Raw]:
    if not re.match(rb"\s*\[", memoryview(data)):
        raise ValueError("expected a JSON array")
    try:
        slots = msgspec.structs.astuple(_array_decoder(limit).decode(data))
    except msgspec.ValidationError:
        raise TooManyValues(f"an array has more than {limit:,} items") from None
    return list(takewhile(lambda slot: slot is not None, slots))


@cache
def _array_decoder(limit: int) -> msgspec.json.Decoder[Any]:
    """A struct with a field for each item stops the parser at the first one too many; `max_length` does not."""
    fields = [(f"item{number}", Raw, None) for number in range(limit)]
    return msgspec.json.Decoder(msgspec.defstruct("Array", fields, array_like=True, forbid_unknown_fields=True))


def _parse_leniently(data: bytes | Raw, parse: Callable[[bytes | Raw], _T]) -> _T:
    try:
        try:
            return parse(data)
        except msgspec.DecodeError:
            strict = bytes(data)
            for odd, stand_in in _STAND_INS.items():
                strict = strict.replace(odd, stand_in)
            return parse(strict)
    except RecursionError:
        raise TooDeep("nested too deeply") from None


def _cut(data: bytes | Raw, parts: list[Raw], gap: re.Pattern[bytes]) -> Iterator[tuple[re.Match[bytes], Raw]]:
    """Each part as `data` spells it, with the gap before it. Nothing is copied."""
    view, end = memoryview(data), 0
    for part in parts:
        before = gap.match(view, end)
        assert before
        end = before.end() + len(part)
        yield before, Raw(view[before.end() : end])


def value(data: bytes | Raw) -> Any:
    """Decode one JSON value. Raises ValueError if it is malformed."""
    if len(data) > MAX_VALUES and more_values_than(bytes(data), MAX_VALUES):
        raise TooManyValues(f"the JSON has more than {MAX_VALUES:,} values")
    try:
        return msgspec.json.decode(data)
    except msgspec.DecodeError:
        return json.loads(bytes(data))


def encode(data: Any) -> bytes:
    """Encode a value in which `Raw` parts stand for themselves."""
    try:
        return msgspec.json.encode(data)
    except UnicodeEncodeError:
        if isinstance(data, Mapping):
            return b"{%b}" % b",".join(encode(key) + b":" + encode(item) for key, item in data.items())
        if isinstance(data, list | tuple):
            return b"[%b]" % b",".join(map(encode, data))
        return json.dumps(data).encode()
