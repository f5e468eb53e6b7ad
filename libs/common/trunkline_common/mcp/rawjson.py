"""Splits JSON objects into members without decoding the values, so that edits leave everything else as it was."""

import json
import re
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import msgspec
from msgspec import Raw

_members = msgspec.json.Decoder(dict[str, Raw]).decode
_items = msgspec.json.Decoder(list[Raw]).decode
_scanner = json.JSONDecoder(parse_int=str)
_SEPARATOR = re.compile(r"[\s,:]*")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")

# msgspec is many times faster than `json` but refuses two things that real servers send: half of a surrogate pair
# (JavaScript cutting a string inside an emoji) and NaN (Python). Those few messages take the slower road.


def members(data: bytes | Raw) -> dict[str, Raw]:
    """The members of a JSON object; of two with one key, the last. Raises ValueError for anything else."""
    try:
        return _members(data)
    except msgspec.ValidationError:
        raise ValueError("expected a JSON object") from None
    except (msgspec.DecodeError, RecursionError):
        parts = _scan(data, dict)
        return dict(zip(map(value, parts[::2]), parts[1::2], strict=True))


def items(data: bytes | Raw) -> list[Raw]:
    """The items of a JSON array. Raises ValueError for anything else."""
    try:
        return _items(data)
    except msgspec.ValidationError:
        raise ValueError("expected a JSON array") from None
    except (msgspec.DecodeError, RecursionError):
        return _scan(data, list)


def _scan(data: bytes | Raw, expected: type) -> list[Raw]:
    text = bytes(data).decode().strip(" \t\r\n")
    try:
        if not isinstance(_scanner.decode(text), expected):
            raise ValueError(f"expected a JSON {'object' if expected is dict else 'array'}")
    except RecursionError:
        raise ValueError("nested too deeply") from None
    parts, position = [], 1
    while (gap := _SEPARATOR.match(text, position)) and gap.end() < len(text) - 1:
        position = _scanner.raw_decode(text, gap.end())[1]
        parts.append(Raw(text[gap.end() : position].encode()))
    return parts


def value(data: bytes | Raw) -> Any:
    """Decode one JSON value. Raises ValueError if it is malformed."""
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


def deeper_than(data: bytes, limit: int) -> bool:
    """Whether arrays and objects nest more than `limit` deep."""
    if data.count(b"{") + data.count(b"[") <= limit:
        return False
    structure = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    outside_strings = b"".join(structure.replace(b'""', b"").split(b'"')[::2])
    return max(accumulate(memoryview(outside_strings.translate(_STEPS)).cast("b")), default=0) > limit
