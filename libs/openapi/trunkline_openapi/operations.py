"""An API's operations, and building an HTTP request for one. Values are always escaped."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote

from trunkline_common.protocol import rawjson

from .bodies import BadValue, file_of, is_form, is_json, is_multipart, is_text, multipart
from .documents import BadDocument

STYLES = {
    "path": ("simple",),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form",),
}
"""The supported styles by a parameter's location, with the default first."""
TRANSPORT_HEADERS = re.compile(
    r"host|content-(length|type|encoding)|transfer-encoding|connection|upgrade|te|trailer|expect|proxy-.*", re.I
)
RETURNED_HEADERS = ("etag", "link", "location")
"""The response headers that a caller may need for its next request."""
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}


@dataclass(frozen=True)
class Parameter:
    name: str
    location: str
    style: str
    explode: bool
    as_json: bool = False

    @classmethod
    def of(cls, name: str, location: str, style: str | None = None, explode: bool | None = None) -> "Parameter":
        style = style or STYLES[location][0]
        if style not in STYLES[location]:
            raise BadDocument(f"the style {style} of the {location} parameter {name} is not supported")
        if location in ("header", "cookie") and not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
            raise BadDocument(f"{name!r} cannot be the name of a {location}")
        return cls(name, location, style, style == "form" if explode is None else explode)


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
    title: str | None
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any]


class Body(NamedTuple):
    media_type: str
    value: Any


class PreparedRequest(NamedTuple):
    method: str
    target: str
    """The path and query, percent-encoded."""
    headers: dict[str, str]
    body: bytes | None


def prepare(operation: Operation, values: Iterable[tuple[Parameter, Any]], body: Body | None) -> PreparedRequest:
    in_path: dict[str, str] = {}
    headers: dict[str, str] = {}
    query: list[str] = []
    cookies: list[str] = []
    declared = {parameter.name for parameter in operation.parameters.values() if parameter.location == "query"}
    for parameter, value in values:
        if value is None:
            continue
        if parameter.as_json:
            value = rawjson.encode(value).decode()
        if parameter.location == "path":
            in_path[parameter.name] = _joined(parameter, value, ",")
        elif parameter.location == "header":
            headers[parameter.name.lower()] = _header(parameter, value)
        elif parameter.location == "cookie":
            cookies.append(f"{parameter.name}={_joined(parameter, value, ',')}")
        else:
            query += _pairs(parameter, value, declared)
    if cookies:
        headers["cookie"] = "; ".join(cookies)
    content = None
    if body:
        headers["content-type"], content = _encode(*body)
    target = "/".join(_segment(segment, in_path) for segment in operation.path.split("/"))
    return PreparedRequest(operation.method, f"{target}?{'&'.join(query)}" if query else target, headers, content)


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


def _encode(media_type: str, value: Any) -> tuple[str, bytes]:
    if is_json(media_type):
        return media_type, rawjson.encode(value)
    if is_form(media_type) or is_multipart(media_type):
        if not isinstance(value, dict):
            raise BadValue("body: a form must be an object")
        if is_multipart(media_type):
            return multipart(value)
        fields = [(Parameter(name, "query", "deepObject", True), item) for name, item in value.items()]
        pairs = (pair for one, item in fields if item is not None for pair in _pairs(one, item, set()))
        return media_type, "&".join(pairs).encode()
    if is_text(media_type):
        if isinstance(value, dict | list):
            raise BadValue(f"body: must be text, to be sent as {media_type}")
        return media_type, as_text(value).encode(errors="replace")
    file = file_of("body", value, media_type)
    return file.media_type, file.content
