"""Checks values against schemas that users wrote, in bounded time and without fetching anything."""

import asyncio
import datetime
import json
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from jsonschema.exceptions import UnknownType, best_match
from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry
from referencing.exceptions import Unresolvable

from trunkline_common.base.errors import Reason, Refusal

SCHEMA_UNUSABLE = Reason("schema_unusable", 502, "The tool's schema is broken, or checking against it takes too long.")

_INLINE_SECONDS, _THREAD_SECONDS = 0.005, 2.0  # of CPU time: on the event loop first, then in the thread
_slow_checks = ThreadPoolExecutor(1, "schemas")  # slow checks wait only for each other
_MAX_ERRORS = 5
_deadline: ContextVar[float] = ContextVar("deadline")

_PARSERS: dict[str, Callable[[str], object]] = {  # the same as the function runner's
    "date": datetime.date.fromisoformat,
    "date-time": datetime.datetime.fromisoformat,
    "time": datetime.time.fromisoformat,
    "uuid": uuid.UUID,
}
_FORMATS = FormatChecker(())

_Keyword = Callable[[Any, Any, Any, Any], Iterable[ValidationError] | None]


def _parses(parser: Callable[[str], object], value: object) -> bool:
    return not isinstance(value, str) or parser(value) is not None


for _name, _parser in _PARSERS.items():
    _FORMATS.checks(_name, raises=ValueError)(partial(_parses, _parser))


@lru_cache(1024)
def _compiled(pattern: str) -> SchemaValidator | None:
    """`re` can take exponential time and holds the GIL meanwhile. Rust's engine takes linear time."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError:
        return None  # it has a look-around or a back-reference, so checking it is left to the target


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and (compiled := _compiled(pattern)) and not compiled.isinstance_python(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _matches(pattern: str, key: str) -> bool:
    return (compiled := _compiled(pattern)) is None or compiled.isinstance_python(key)


def _pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    for pattern, inner in patterns.items() if isinstance(value, dict) else ():
        for key in value if _compiled(pattern) else ():
            if _matches(pattern, key):
                yield from validator.descend(value[key], inner, path=key)


def _additional_properties(validator: Any, inner: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    named, patterns = schema.get("properties", {}), schema.get("patternProperties", {})
    for key in value if isinstance(value, dict) else ():
        if key not in named and not any(_matches(pattern, key) for pattern in patterns):
            if inner is False:
                yield ValidationError("is not a known field", path=[key])
            else:
                yield from validator.descend(value[key], inner, path=key)


def _required(validator: Any, names: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        yield from (ValidationError("is required", path=[name]) for name in names if name not in value)


def _unique_items(validator: Any, wanted: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    if wanted and isinstance(value, list) and len({json.dumps(item, sort_keys=True) for item in value}) < len(value):
        yield ValidationError("has an item twice")


def _timed(keyword: _Keyword) -> Callable[..., Any]:
    def check(validator: Any, wanted: Any, value: Any, schema: Any) -> Iterable[ValidationError] | None:
        if time.thread_time() > _deadline.get():
            raise TimeoutError
        return keyword(validator, wanted, value, schema)

    return check


_KEYWORDS: dict[str, Any] = {
    **Draft202012Validator.VALIDATORS,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": lambda *_: None,  # it would use Python's engine on the patterns
    "required": _required,
    "uniqueItems": _unique_items,
}
_Validator = validators.create(
    meta_schema={},
    validators={name: _timed(keyword) for name, keyword in _KEYWORDS.items()},
    type_checker=Draft202012Validator.TYPE_CHECKER,
)


def _evolve(self: Any, **changes: Any) -> Any:
    """jsonschema's `evolve` would switch to its own validator, with no time limit, at a part that has `$schema`."""
    kept = {"schema": self.schema, "_resolver": self._resolver, "format_checker": self.format_checker}
    return _Validator(**kept | changes)


_Validator.evolve = _evolve  # type: ignore[method-assign]


async def schema_errors(schema: Mapping[str, Any], value: Any, *, formats: bool = False) -> str | None:
    """What is wrong with the value, field by field. None if it fits."""
    check = partial(_errors, schema, value, _FORMATS if formats else None)
    try:
        with suppress(TimeoutError, RecursionError):
            return check(_INLINE_SECONDS)
        return await asyncio.get_running_loop().run_in_executor(_slow_checks, check, _THREAD_SECONDS)
    except (TimeoutError, RecursionError):
        text = f"The value is too large or too deep to be checked against the tool's schema in {_THREAD_SECONDS:g} s."
    except Unresolvable as error:
        text = f"The tool's schema has a $ref that leads outside it: {error.ref[:200]}."
    except (UnknownType, TypeError, AttributeError, ValueError, ArithmeticError):
        text = "The tool's schema is not valid JSON Schema 2020-12, or cannot be applied to this value."
    raise Refusal(SCHEMA_UNUSABLE, text)


def _errors(schema: Mapping[str, Any], value: Any, formats: FormatChecker | None, budget: float) -> str | None:
    _deadline.set(time.thread_time() + budget)
    errors = islice(_Validator(schema, registry=Registry(), format_checker=formats).iter_errors(value), _MAX_ERRORS)
    return "; ".join(_describe(best_match([error]) or error) for error in errors) or None


def _describe(error: ValidationError) -> str:
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:100]}" for part in error.absolute_path)
    text = error.message if len(error.message) <= 300 else f"{error.message[:100]}…{error.message[-200:]}"
    return f"{field.removeprefix('.') or '(the whole)'}: {text}"
