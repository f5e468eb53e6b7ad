"""An API's operations, and the HTTP request that values make of one. A value never becomes syntax."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote

from ..mcp import rawjson
from .documents import Unusable

FORM = "application/x-www-form-urlencoded"
STYLES = {
    "path": ("simple",),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form",),
}
"""Those that can be written, with the default first."""
TRANSPORT_HEADERS = re.compile(
    r"host|content-(length|type|encoding)|transfer-encoding|connection|upgrade|te|trailer|expect|proxy-.*", re.I
)
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}


class BadValue(ValueError):
    """A value cannot be put where its parameter goes. The text names the parameter."""


@dataclass(frozen=True)
class Parameter:
    name: str
    place: str
    style: str
    explode: bool
    as_json: bool = False

    @classmethod
    def of(cls, name: str, place: str, style: str | None = None, explode: bool | None = None) -> "Parameter":
        style = style or STYLES[place][0]
        if style not in STYLES[place]:
            raise Unusable(f"the style {style} of the {place} parameter {name} is not supported")
        if place in ("header", "cookie") and not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
            raise Unusable(f"{name!r} cannot be the name of a {place}")
        return cls(name, place, style, style == "form" if explode is None else explode)


@dataclass(frozen=True)
class Operation:
    id: str
    method: str
    path: str
    server: str
    """As the document has it, so perhaps relative."""
    parameters: dict[str, Parameter]
    """By the name of their argument."""
    media_type: str | None
    """Of the argument `body`, if there is one."""
    title: str | None = None
    description: str = ""
    input_schema: dict[str, Any] = field(default_factory=dict)
    output_schema: dict[str, Any] = field(default_factory=dict)


class Body(NamedTuple):
    media_type: str
    value: Any


class Prepared(NamedTuple):
    method: str
    target: str
    """The path and query, percent-encoded."""
    headers: dict[str, str]
    body: bytes | None


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().lower().endswith(("/json", "+json"))


def is_form(media_type: str) -> bool:
    return media_type.lower().startswith(FORM)


def is_text(media_type: str) -> bool:
    return bool(re.match(r"text/|[^;]*[/+](xml|yaml|x-ndjson|graphql)\b", media_type, re.I))


def prepare(operation: Operation, values: Iterable[tuple[Parameter, Any]], body: Body | None) -> Prepared:
    in_path: dict[str, str] = {}
    headers: dict[str, str] = {}
    query: list[str] = []
    cookies: list[str] = []
    declared = {parameter.name for parameter in operation.parameters.values() if parameter.place == "query"}
    for parameter, value in values:
        if value is None:
            continue
        if parameter.as_json:
            value = rawjson.encode(value).decode()
        if parameter.place == "path":
            in_path[parameter.name] = _joined(parameter, value, ",")
        elif parameter.place == "header":
            headers[parameter.name.lower()] = _header(parameter, value)
        elif parameter.place == "cookie":
            cookies.append(f"{parameter.name}={_joined(parameter, value, ',')}")
        else:
            query += _pairs(parameter, value, declared)
    if cookies:
        headers["cookie"] = "; ".join(cookies)
    if body:
        headers["content-type"] = body.media_type
    target = "/".join(_segment(segment, in_path) for segment in operation.path.split("/"))
    return Prepared(operation.method, f"{target}?{'&'.join(query)}" if query else target, headers, _encode(body))


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # JSON Schema lets 7.0 pass as an integer
    return value if isinstance(value, str) else rawjson.encode(value).decode()


def _escaped(value: Any) -> str:
    return quote(as_text(value), safe="", errors="replace")


def _joined(parameter: Parameter, value: Any, delimiter: str) -> str:
    if isinstance(value, dict):
        between = "=" if parameter.explode else delimiter
        return delimiter.join(f"{_escaped(key)}{between}{_escaped(item)}" for key, item in value.items())
    return delimiter.join(map(_escaped, value if isinstance(value, list) else [value]))


def _segment(template: str, values: dict[str, str]) -> str:
    parts = PLACEHOLDER.split(template)
    names = parts[1::2]
    if missing := [name for name in names if name not in values]:
        raise BadValue(f"{missing[0]}: the path needs a value for it")
    parts[::2] = [quote(literal, safe="%:@!$&'()*+,;=", errors="replace") for literal in parts[::2]]
    parts[1::2] = [values[name] for name in names]
    segment = "".join(parts)
    # Many servers and proxies decode %2F before they resolve dots.
    if names and (not segment or not {".", ".."}.isdisjoint(re.split("%2F|%5C|%3B", segment))):
        raise BadValue(f"{names[0]}: a value in a path cannot be empty, or hold . or .. as a step")
    return segment


def _header(parameter: Parameter, value: Any) -> str:
    if isinstance(value, dict):
        return _joined(parameter, value, ",")
    text = ",".join(map(as_text, value if isinstance(value, list) else [value]))
    if not text.replace("\t", " ").isprintable():
        raise BadValue(f"{parameter.name}: a header cannot hold a line break or another control character")
    return text


def _pairs(parameter: Parameter, value: Any, declared: set[str]) -> list[str]:
    name = _escaped(parameter.name)
    if isinstance(value, dict) and parameter.style == "deepObject":
        inner = [(Parameter(f"{parameter.name}[{key}]", "query", "deepObject", True), value[key]) for key in value]
        return [pair for nested, item in inner if item is not None for pair in _pairs(nested, item, declared)]
    if isinstance(value, dict) and parameter.explode:
        if taken := sorted(value.keys() & declared - {parameter.name}):
            raise BadValue(f"{parameter.name}: the key {taken[0]} is another parameter's name")
        return [pair for key in value for pair in _pairs(Parameter.of(key, "query"), value[key], declared)]
    if isinstance(value, list) and parameter.explode:
        return [f"{name}={_escaped(item)}" for item in value]
    return [f"{name}={_joined(parameter, value, _DELIMITERS.get(parameter.style, ','))}"]


def _encode(body: Body | None) -> bytes | None:
    if body is None:
        return None
    if is_json(body.media_type):
        return rawjson.encode(body.value)
    if not is_form(body.media_type):
        return as_text(body.value).encode(errors="replace")
    if not isinstance(body.value, dict):
        raise BadValue("body: a form must be an object")
    fields = [(Parameter(name, "query", "deepObject", True), value) for name, value in body.value.items()]
    return "&".join(pair for one, value in fields if value is not None for pair in _pairs(one, value, set())).encode()
