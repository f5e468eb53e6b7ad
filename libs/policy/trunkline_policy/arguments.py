"""Reads a call's arguments so that policy and the server cannot take them for different things.

The server is sent the caller's own bytes. So JSON that parsers disagree about is refused here, and not mended.
"""

import asyncio
import json
import re
import unicodedata
from decimal import Decimal
from typing import Any, NoReturn

from trunkline_common.base.errors import Reason, Refusal
from trunkline_common.protocol import rawjson
from trunkline_common.protocol.json_shape import more_values_than
from trunkline_common.protocol.message import Message

AMBIGUOUS_ARGUMENTS = Reason(
    "ambiguous_arguments", 400, "Policy must read the arguments, and a server might read them differently.", -32602
)
THREAD_ABOVE_BYTES = 64 * 1024
_HIGH, _LOW = rb"\\u[dD][89abAB]..", rb"\\u[dD][c-fC-F]"
_NOT_TEXT = re.compile(rb"\\u0000|%b(?!%b)|(?<!%b)%b" % (_HIGH, _LOW, _HIGH, _LOW))


class AmbiguousArguments(Refusal):
    def __init__(self, why: str) -> None:
        super().__init__(AMBIGUOUS_ARGUMENTS, f"The arguments cannot be checked, because {why}.")


def folded(key: str) -> str:
    """Equal for keys that some parser takes as one: Go, Java and .NET ignore letter case, each in its own way."""
    if key.isascii():
        return key.lower().strip()
    return unicodedata.normalize("NFKC", key).upper().casefold().replace("\N{COMBINING DOT ABOVE}", "").strip()


def raw_param(message: Message, name: str) -> bytes:
    """One of `params` as JSON text, or `null`."""
    for key in message.params:
        if key != name and folded(key) == name:
            raise AmbiguousArguments(f"the key {key[:60]!r} must be spelled {name!r}")
    return bytes(message.params.get(name, b"null"))


async def arguments_of(message: Message) -> dict[str, Any]:
    """Raises `AmbiguousArguments`. Large ones are read in a thread, so that other calls go on."""
    raw = raw_param(message, "arguments")
    return await asyncio.to_thread(read_arguments, raw) if len(raw) > THREAD_ABOVE_BYTES else read_arguments(raw)


def read_arguments(raw: bytes) -> dict[str, Any]:
    """`null` counts as no arguments. Raises `AmbiguousArguments`."""
    if more_values_than(raw, rawjson.MAX_VALUES):
        raise AmbiguousArguments(f"they have more than {rawjson.MAX_VALUES:,} values")
    if b"\\u" in raw and _NOT_TEXT.search(raw.replace(b"\\\\", b"__")):  # C, and CEL too, end a string at NUL
        raise AmbiguousArguments("they hold a NUL character or half a surrogate pair")
    try:
        value = _decode(raw.decode())
    except (ValueError, RecursionError):
        raise AmbiguousArguments("they are not JSON that every server can read") from None
    if value is not None and not isinstance(value, dict):
        raise AmbiguousArguments("they are not a JSON object")
    return value or {}


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(pairs) > 1:
        seen: dict[str, str] = {}
        for key, _ in pairs:
            if (same := folded(key)) in seen:
                raise AmbiguousArguments(f"one object has both the keys {seen[same][:60]!r} and {key[:60]!r}")
            seen[same] = key
    return dict(pairs)


def _fraction(text: str) -> float:
    """A server that reads decimals exactly would see 100.00000000000000000001 as more than the 100 that was judged."""
    number = float(text)
    try:
        if text == repr(number) or Decimal(text) in (Decimal(repr(number)), Decimal(f"{number:.17g}")):
            return number
    except ArithmeticError:  # its exponent is beyond even a decimal's
        pass
    raise AmbiguousArguments("a number has more digits or a larger exponent than a double can hold")


def _constant(text: str) -> NoReturn:
    raise AmbiguousArguments(f"{text} is not a number in JSON")


_decode = json.JSONDecoder(object_pairs_hook=_object, parse_float=_fraction, parse_constant=_constant).decode
