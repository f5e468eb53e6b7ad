"""Calls one function inside its job. The job gets this text as `python -c`, so it uses only the standard library.

It reads the arguments as one line of JSON, and writes lines that each have one of `progress`, `log`, `output` and
`error`. Whatever the function prints goes to standard error, which is the job's log.
"""

from __future__ import annotations

import collections
import collections.abc
import dataclasses
import datetime
import decimal
import enum
import importlib
import inspect
import json
import logging
import os
import pathlib
import re
import sys
import threading
import traceback
import types
import typing
import uuid
from typing import Any

PROGRESS = "progress"
_FROM_TEXT = (uuid.UUID, decimal.Decimal, pathlib.PurePath)
_DATE_TYPES = (datetime.date, datetime.time)
_DURATION = r"(-?)P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?"
_SECONDS = (365 * 86400, 30 * 86400, 7 * 86400, 86400, 3600, 60, 1)
_COLLECTIONS = (tuple, set, frozenset, collections.deque)


def load(target: str) -> Any:
    """Import `FILE.py:NAME` from the working folder."""
    file, _, name = target.rpartition(":")
    path = pathlib.Path(file)
    sys.path[:0] = [os.getcwd(), str(path.parent.absolute())]
    return getattr(importlib.import_module(".".join(path.with_suffix("").parts)), name)


def hints_of(function: Any) -> dict[str, Any]:
    return typing.get_type_hints(inspect.unwrap(function), include_extras=True)


def parameters_of(function: Any) -> dict[str, inspect.Parameter]:
    """Those that the caller's arguments fill."""
    found = inspect.signature(function).parameters
    return {n: p for n, p in found.items() if n != PROGRESS and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _bare(hint: Any) -> Any:
    for alias in ("__supertype__", "__value__"):  # of a NewType, and of a `type` statement
        if not inspect.isclass(hint) and hasattr(hint, alias):
            return _bare(getattr(hint, alias))
    wrappers = ("Annotated", "Required", "NotRequired")
    origin = typing.get_origin(hint)
    wrapped = origin is not None and any(origin is getattr(typing, name, None) for name in wrappers)
    return _bare(typing.get_args(hint)[0]) if wrapped else hint


def is_record(hint: Any) -> bool:
    """Whether values of this type are JSON objects."""
    kind = typing.get_origin(_bare(hint)) or _bare(hint)
    if not inspect.isclass(kind) or issubclass(kind, (enum.Enum, tuple, *_FROM_TEXT, *_DATE_TYPES)):
        return False
    return (
        issubclass(kind, collections.abc.Mapping)
        or hasattr(kind, "model_validate")
        or bool(inspect.get_annotations(kind))
        or dataclasses.is_dataclass(kind)
    )


def whole_input(function: Any) -> str | None:
    """The parameter that takes all the arguments as one object, if the function is of that sort."""
    names = list(parameters_of(function))
    return names[0] if len(names) == 1 and is_record(hints_of(function).get(names[0], dict)) else None


def from_json(hint: Any, value: Any) -> Any:
    """The value as the type that the hint names. It has passed the schema, so only unions need checking."""
    hint = _bare(hint)
    kind, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in (typing.Union, types.UnionType):
        return _from_union(inner, value)
    if kind is typing.Literal:
        return inner[[getattr(choice, "value", choice) for choice in inner].index(value)]
    if value is None or kind is Any or not inspect.isclass(kind):
        return value
    if hasattr(kind, "model_validate"):
        return kind.model_validate(value)
    if issubclass(kind, enum.Enum):
        return kind(value)
    if isinstance(value, list):
        return _from_list(kind, inner, value)
    if isinstance(value, dict):
        return _from_object(kind, inner, value) if is_record(kind) else value
    if isinstance(value, str):
        return _from_text(kind, value)
    if kind is decimal.Decimal:
        return kind(str(value))
    return kind(value) if kind in (int, float) else value


def _from_text(kind: Any, text: str) -> Any:
    if issubclass(kind, _DATE_TYPES):
        return kind.fromisoformat(text)
    if kind is datetime.timedelta:
        if (found := re.fullmatch(_DURATION, text)) is None:
            raise ValueError(f"{text!r} is not a duration such as P1DT2H")
        sign, *counts = found.groups()
        seconds = sum(float(count or 0) * unit for count, unit in zip(counts, _SECONDS, strict=True))
        return kind(seconds=-seconds if sign else seconds)
    if kind is bytes:
        return text.encode()
    plain = kind.__module__ in ("builtins", "collections", "collections.abc") or is_record(kind)
    return text if plain else kind(text)  # a UUID, a path, an address and the like


def _from_list(kind: Any, inner: tuple[Any, ...], items: list[Any]) -> Any:
    if hasattr(kind, "_fields"):
        fields = typing.get_type_hints(kind)
        return kind(*map(from_json, map(fields.get, kind._fields), items))
    if kind is tuple and inner and inner[-1] is not ...:
        return tuple(map(from_json, inner, items))
    if kind not in _COLLECTIONS and not issubclass(list, kind):
        return items
    converted = [from_json(inner[0] if inner else Any, item) for item in items]
    return kind(converted) if kind in _COLLECTIONS else converted


def _from_object(kind: Any, inner: tuple[Any, ...], members: dict[str, Any]) -> Any:
    if inner and issubclass(kind, collections.abc.Mapping):
        key_type = int if inner[0] is int else lambda key: from_json(inner[0], key)
        return {key_type(key): from_json(inner[-1], item) for key, item in members.items()}
    fields = typing.get_type_hints(kind)
    if issubclass(kind, collections.abc.Mapping):
        return {key: from_json(fields.get(key), item) for key, item in members.items()}
    return kind(**{key: from_json(fields[key], item) for key, item in members.items() if key in fields})


def _from_union(choices: tuple[Any, ...], value: Any) -> Any:
    if value is None or type(value) in choices:
        return value
    if isinstance(value, dict):
        choices = tuple(sorted(choices, key=lambda choice: _unknown_keys(_bare(choice), value)))
    for choice in choices:
        try:
            converted = from_json(choice, value)
        except (TypeError, ValueError, AttributeError, ArithmeticError):
            continue
        if converted is not value:
            return converted
    return value


def _unknown_keys(kind: Any, members: dict[str, Any]) -> int:
    """How many of the members a class has no field for."""
    return len(members.keys() - typing.get_type_hints(kind).keys()) if isinstance(kind, type) else 0


def to_json(value: Any) -> Any:
    """For what `json` cannot write by itself."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, _DATE_TYPES):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return f"{'-' if value.days < 0 else ''}PT{abs(value).total_seconds():f}".rstrip("0").rstrip(".") + "S"
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, _FROM_TEXT) or type(value).__module__ in ("ipaddress", "fractions"):
        return str(value)
    if isinstance(value, _COLLECTIONS):
        return list(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if is_record(type(value)):
        return {key: item for key, item in vars(value).items() if not key.startswith("_")}
    raise TypeError(f"a value of type {type(value).__name__} cannot be written as JSON")


class JobPipes(logging.Handler):
    """Takes the job's pipes, so that nothing the function or its children do can disturb them."""

    def __init__(self) -> None:
        super().__init__()
        self.finished = False
        self._writing = threading.Lock()
        self._in, self._out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def arguments(self) -> Any:
        arguments = json.loads(self._in.readline())
        threading.Thread(target=self._end_with_caller, daemon=True).start()
        return arguments

    def _end_with_caller(self) -> None:
        os.read(self._in.fileno(), 1)
        if not self.finished:
            os._exit(143)

    def send(self, **event: Any) -> None:
        line = json.dumps(event, default=to_json, allow_nan=False).encode()
        with self._writing:
            self._out.write(line + b"\n")
            self._out.flush()

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        self.send(progress=done, total=total, message=message)

    def emit(self, record: logging.LogRecord) -> None:
        self.send(log=self.format(record), level=record.levelname.lower())


def call(function: Any, arguments: dict[str, Any], pipes: JobPipes) -> Any:
    hints = hints_of(function)
    if whole := whole_input(function):
        arguments = {whole: arguments}
    given = {name: from_json(hints.get(name), arguments[name]) for name in parameters_of(function) if name in arguments}
    if PROGRESS in inspect.signature(function).parameters:
        given[PROGRESS] = pipes.progress
    value = function(**given)
    if inspect.iscoroutine(value):
        import asyncio

        value = asyncio.run(value)
    value = json.loads(json.dumps(value, default=to_json))
    promised = hints.get("return", Any)
    if value is None and promised in (Any, type(None)):
        return {}
    return value if isinstance(value, dict) and (promised is Any or returns_record(promised)) else {"result": value}


def returns_record(hint: Any) -> bool:
    """Whether a function's value is its output as it is, or goes into `result`."""
    hint = _bare(hint)
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        return all(is_record(choice) or choice is type(None) for choice in typing.get_args(hint))
    return is_record(hint)


def main() -> None:
    pipes = JobPipes()
    logging.basicConfig(level=logging.INFO, handlers=[pipes], format="%(message)s")
    arguments = pipes.arguments()
    try:
        value = call(load(sys.argv[1]), arguments, pipes)
        pipes.finished = True
        pipes.send(output=value)
    except Exception as error:
        traceback.print_exc()
        pipes.finished = True
        pipes.send(error=f"{type(error).__name__}: {error}")
        sys.exit(1)


if __name__ == "__main__":
    main()
