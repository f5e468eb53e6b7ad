"""A document's schemas as JSON Schema 2020-12 that stands alone and has a bounded size.

Whatever is left out makes a schema accept more, never less: the API has the last word on what is valid.
"""

import math
import re
import warnings
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from .bodies import FILE_SCHEMA
from .documents import BadDocument, References, keyword, mapping

_PART_NODES = 1000  # the most subschemas in one schema,
_BUNDLE_NODES = 500  # in the `$defs` of one tool,
_DOCUMENT_NODES = 500_000  # and in a whole document
_MAX_DEPTH = 24
_MAX_TEXT, _MAX_ENUM = 2000, 1000
_TYPES = ("null", "boolean", "object", "array", "number", "integer", "string")
_TEXTS = ("title", "description", "format")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_NUMBERS = {*_COUNTS, *_BOUNDS, *_BOUNDS.values()}


@dataclass
class _Part:
    schema: dict[str, Any] = field(default_factory=dict)
    refs: dict[str, None] = field(default_factory=dict)
    nodes: int = 0


class SchemaConverter:
    def __init__(self, references: References, hidden: str = "readOnly", *, files: bool = False) -> None:
        """Properties marked `hidden` are never required: `readOnly` in requests, `writeOnly` in responses.

        With `files`, as in a multipart form, binary strings become files.
        """
        self._references, self._hidden, self._files = references, hidden, files
        self._parts: dict[str, _Part] = {}
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()
        self._nodes = 0

    def bundle(self, schemas: list[Any]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """The converted schemas and their `$defs`. The nearest definitions come first; past a size they are `{}`."""
        roots = [self._shared(s["$ref"]) if mapping(s).keys() == {"$ref"} else self._part(s) for s in schemas]
        definitions: dict[str, Any] = {}
        waiting, nodes = deque(ref for root in roots for ref in root.refs), 0
        while waiting:
            ref = waiting.popleft()
            if (name := self._names[ref]) not in definitions:
                part = self._shared(ref)
                fits = nodes + part.nodes <= _BUNDLE_NODES
                definitions[name] = part.schema if fits else {}
                if fits:
                    nodes += part.nodes
                    waiting += part.refs
        return [root.schema for root in roots], definitions

    def _shared(self, ref: Any) -> _Part:
        if not isinstance(ref, str) or ref not in self._parts:
            self._parts[ref] = self._part(self._references.lookup(ref), (ref,))
        return self._parts[ref]

    def _part(self, schema: Any, within: tuple[str, ...] = ()) -> _Part:
        part = _Part()
        part.schema = self._convert(schema, part, within, 0)
        self._nodes += part.nodes
        if self._nodes > _DOCUMENT_NODES:
            raise BadDocument(f"the document's schemas have over {_DOCUMENT_NODES:,} parts")
        return part

    def _convert(self, schema: Any, part: _Part, within: tuple[str, ...] | None, depth: int) -> dict[str, Any]:
        """Below a property or an item, `within` is None and a `$ref` is kept.

        Above, a `$ref` is inlined unless it is in `within` already, so that no validator can loop on one value.
        """
        part.nodes += 1
        if not isinstance(schema, dict) or depth > _MAX_DEPTH or part.nodes > _PART_NODES:
            return {}
        result = _plain_keywords(schema)
        if self._files and _is_binary(schema):
            return FILE_SCHEMA | {key: result[key] for key in ("title", "description") if key in result}
        part.nodes += len(result.get("enum", ())) // 10
        if isinstance(properties := schema.get("properties"), dict):
            names = list(properties)[:_PART_NODES]
            result["properties"] = {name: self._convert(properties[name], part, None, depth + 1) for name in names}
        if isinstance(required := schema.get("required"), list):
            names = [name for name in required if isinstance(name, str)]
            result["required"] = [name for name in dict.fromkeys(names) if not self._is_hidden(properties, name)]
        if "items" in schema and "prefixItems" not in schema:
            result["items"] = self._convert(schema["items"], part, None, depth + 1)
        more = schema.get("additionalProperties", True)
        if more is not True and "patternProperties" not in schema and len(mapping(properties)) <= _PART_NODES:
            result["additionalProperties"] = False if more is False else self._convert(more, part, None, depth + 1)
        # oneOf becomes anyOf: choices often overlap in real documents, and may once they are truncated.
        for stated, written in (("allOf", "allOf"), ("oneOf", "anyOf"), ("anyOf", "anyOf")):
            if isinstance(choices := schema.get(stated), list) and 0 < len(choices) <= _PART_NODES:
                result[written] = [self._convert(choice, part, within, depth + 1) for choice in choices]
        if "$ref" in schema:
            target = self._target(schema["$ref"], part, within, depth)
            if result.keys() <= {*_TEXTS, "default", "examples"}:
                result = target | result
            else:
                result["allOf"] = [target, *result.get("allOf", ())]
        if schema.get("nullable") is True:
            return _or_null(result)
        return result

    def _target(self, ref: Any, part: _Part, within: tuple[str, ...] | None, depth: int) -> dict[str, Any]:
        target = self._references.lookup(ref)
        if within is not None:
            return {} if ref in within else self._convert(target, part, (*within, ref), depth + 1)
        if ref not in self._names:
            name = re.sub(r"[^A-Za-z0-9_.-]", "_", ref.rpartition("/")[2])[:80]
            self._names[ref] = f"{name}-{len(self._names)}" if name in self._taken else name
            self._taken.add(self._names[ref])
        part.refs[ref] = None
        return {"$ref": f"#/$defs/{self._names[ref]}"}

    def _is_hidden(self, properties: Any, name: str) -> bool:
        schema = mapping(mapping(properties).get(name))
        target = self._references.lookup(schema["$ref"]) if "$ref" in schema else None
        return True in (schema.get(self._hidden), mapping(target).get(self._hidden))


def _plain_keywords(schema: dict[str, Any]) -> dict[str, Any]:
    """The keywords that hold no schema, where their values are of the right type."""
    result: dict[str, Any] = {key: schema[key][:_MAX_TEXT] for key in _TEXTS if isinstance(schema.get(key), str)}
    schema = schema | {key: _number(schema[key]) for key in _NUMBERS & schema.keys()}
    stated = schema.get("type")
    types = [keyword(name) or "null" for name in (stated if isinstance(stated, list) else [stated] if stated else [])]
    if types and all(name in _TYPES for name in types):
        result["type"] = types[0] if len(types) == 1 else list(dict.fromkeys(types))
    result |= {key: schema[key] for key in _COUNTS if type(schema.get(key)) is int and schema[key] >= 0}
    for exclusive, inclusive in _BOUNDS.items():
        if _is_number(schema.get(inclusive)):
            result[exclusive if schema.get(exclusive) is True else inclusive] = schema[inclusive]  # as in 3.0
        if _is_number(schema.get(exclusive)):
            result[exclusive] = schema[exclusive]
    result |= {key: schema[key] for key in ("const", "default") if key in schema and _is_small(schema[key])}
    if isinstance(values := schema.get("enum"), list) and 0 < len(values) <= _MAX_ENUM and all(map(_is_small, values)):
        as_text = stated == "string"  # YAML reads `enum: [1, 2]` as numbers even there
        result["enum"] = [str(value).lower() if as_text and isinstance(value, int) else value for value in values]
    if _is_small(example := schema.get("example")) and example is not None:
        result["examples"] = [example]
    if isinstance(pattern := schema.get("pattern"), str) and _compiles(pattern):
        result["pattern"] = pattern
    return result


def _is_binary(schema: dict[str, Any]) -> bool:
    """In the spelling of OpenAPI 3.0 or of 3.1."""
    return schema.get("format") == "binary" or ("contentMediaType" in schema and "contentEncoding" not in schema)


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    if isinstance(schema.get("type"), str) and schema.keys().isdisjoint(("allOf", "anyOf", "enum", "const", "$ref")):
        return schema | {"type": list(dict.fromkeys([schema["type"], "null"]))}
    return {"anyOf": [schema, {"type": "null"}]}


def _number(value: Any) -> Any:
    """`"5"` and `5.0` as 5."""
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]{1,15})?", value.strip()):
        value = float(value)
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _is_small(value: Any) -> bool:
    return value is None or type(value) is bool or _is_number(value) or (type(value) is str and len(value) <= _MAX_TEXT)


def _compiles(pattern: str) -> bool:
    """Patterns are written for JavaScript, which knows some that Python does not."""
    try:
        with warnings.catch_warnings(action="error"):
            return len(pattern) <= _MAX_TEXT and bool(re.compile(pattern))
    except (re.error, Warning, OverflowError, RecursionError):
        return False
