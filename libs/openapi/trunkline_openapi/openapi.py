"""An OpenAPI 3.0 or 3.1 document as operations. One that cannot be used is left out, and the reason kept."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from openapi_pydantic.v3 import v3_0, v3_1
from pydantic import ValidationError

from .bodies import BINARY, FILE_SCHEMA, is_file, is_form, is_json, is_multipart, is_text
from .documents import BadDocument, References, explain, keyword, mapping, read
from .operations import PLACEHOLDER, RETURNED_HEADERS, TRANSPORT_HEADERS, Operation, Parameter
from .schemas import SchemaConverter

MAX_OPERATIONS = 10_000
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch")
_NOT_ARGUMENTS = ("accept", "authorization", "cookie")
# For bodies that no schema can build: the type to send in place of one with a `*`, and the argument's schema.
_UNSTRUCTURED: dict[Any, tuple[str, Any]] = {
    is_text: ("text/plain", {"type": "string"}),
    is_file: (BINARY, FILE_SCHEMA),
}
_HEADERS = {"type": "object", "description": f"Any of: {', '.join(RETURNED_HEADERS)}."}
_ANY_BODY = {"description": "An answer that departs from the API's document is passed on as it is."}


@dataclass
class ApiDescription:
    operations: dict[str, Operation] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    """Why, by operation id."""


def read_api(source: bytes | str, supplied: frozenset[str] = frozenset()) -> ApiDescription:
    """`supplied` has the headers that the connector sets, in lower case. They do not become arguments."""
    document = read(source)
    version = str(document.get("openapi", ""))
    if not re.fullmatch(r"3\.[01](\.\d+)?", version):
        found = "Swagger 2.0" if "swagger" in document else f"OpenAPI {version[:20]}" if version else "not OpenAPI"
        raise BadDocument(f"the document is {found}; OpenAPI 3.0 and 3.1 are supported")
    api = _Reader(document, v3_0 if version.startswith("3.0") else v3_1, supplied).read()
    if not api.operations:
        why = "".join(f"; {name}: {text}" for name, text in list(api.refused.items())[:3])
        raise BadDocument(f"the document has no operation that can be used{why}")
    return api


class _Reader:
    def __init__(self, document: dict[str, Any], models: Any, supplied: frozenset[str]) -> None:
        self._document, self._models, self._supplied = document, models, supplied
        self._references = references = References(document)
        self._inputs, self._outputs = SchemaConverter(references, "readOnly"), SchemaConverter(references, "writeOnly")
        self._uploads = SchemaConverter(references, "readOnly", files=True)

    def read(self) -> ApiDescription:
        api = ApiDescription()
        for path, entry in mapping(self._document.get("paths")).items():
            try:
                item = {} if path.startswith("x-") else mapping(self._references.follow(entry))
            except BadDocument as error:
                api.refused[path] = str(error)
                continue
            for key in item:
                if key.lower() in _METHODS:
                    self._add(api, path, key.lower(), item, mapping(item[key]))
            if len(api.operations) + len(api.refused) > MAX_OPERATIONS:
                raise BadDocument(f"the document has over {MAX_OPERATIONS:,} operations")
        return api

    def _add(self, api: ApiDescription, path: str, method: str, item: dict[str, Any], raw: dict[str, Any]) -> None:
        name = str(raw.get("operationId") or "_".join([method, *re.findall(r"[A-Za-z0-9]+", path)])).strip()
        if api.operations.pop(name, None) or name in api.refused:
            api.refused[name] = "several operations have this id"
            return
        try:
            api.operations[name] = self._operation(name, path, method, item, raw)
        except ValidationError as error:
            api.refused[name] = f"{error.title} {explain(error)}"
        except BadDocument as error:
            api.refused[name] = str(error)

    def _operation(self, name: str, path: str, method: str, item: dict[str, Any], raw: dict[str, Any]) -> Operation:
        if not path.startswith("/") or re.search(r"[?#]", path):
            raise BadDocument("its path must start with / and hold no ? or #")
        media_type, body, body_required = self._body(raw.get("requestBody"))
        parameters: dict[str, Parameter] = {}
        arguments: dict[str, tuple[Any, str | None, bool]] = {}
        for parameter, schema, declared in self._parameters(path, item, raw):
            key = re.sub(r"[^A-Za-z0-9_.-]+", "_", parameter.name)[:56]  # what models' APIs allow in a property's name
            while key in parameters or (key == "body" and media_type):
                key += f"_{parameter.location}"
            parameters[key] = parameter
            arguments[key] = (schema, declared.description, declared.required or parameter.location == "path")
        if media_type:
            arguments["body"] = (body, None, body_required)
        summary, description = (str(raw.get(key) or item.get(key) or "").strip() for key in ("summary", "description"))
        return Operation(
            name,
            method.upper(),
            path,
            self._server(raw.get("servers") or item.get("servers") or self._document.get("servers")),
            parameters,
            media_type,
            summary[:200] or None,
            "\n\n".join(dict.fromkeys(filter(None, (summary, description))))[:4000] or f"{method.upper()} {path}",
            _input_schema(self._uploads if is_multipart(media_type or "") else self._inputs, arguments),
            self._output_schema(mapping(raw.get("responses"))),
        )

    def _parameters(self, path: str, *owners: dict[str, Any]) -> list[tuple[Parameter, Any, Any]]:
        found = {}
        listed = [owner.get("parameters") or [] for owner in owners]
        if not all(isinstance(entries, list) for entries in listed):
            raise BadDocument("parameters must be a list")
        in_path = PLACEHOLDER.findall(path)
        implied = [{"name": name, "in": "path", "schema": {"type": "string"}} for name in in_path]
        for entry in (entry for entries in (implied, *listed) for entry in entries):
            raw = mapping(self._references.follow(entry))
            declared = self._models.Parameter.model_validate(_without_schemas(raw) | {"in": keyword(raw.get("in"))})
            name, location = declared.name, declared.param_in.value
            reserved = name.lower() in (*_NOT_ARGUMENTS, *self._supplied) or TRANSPORT_HEADERS.fullmatch(name)
            if (location == "header" and reserved) or (location == "path" and name not in in_path):
                continue
            explode = declared.explode if "explode" in raw else None
            parameter, schema = Parameter.of(name, location, declared.style, explode), raw.get("schema")
            for media_type, content in mapping(raw.get("content")).items():
                parameter, schema = replace(parameter, as_json=is_json(media_type)), mapping(content).get("schema")
            found[location, name.lower() if location == "header" else name] = (parameter, schema, declared)
        return list(found.values())

    def _body(self, entry: Any) -> tuple[str | None, Any, bool]:
        if entry is None:
            return None, None, False
        raw = mapping(self._references.follow(entry))
        content = mapping(raw.get("content"))
        declared = self._models.RequestBody.model_validate(
            _without_schemas(raw) | {"content": {name: {} for name in content}}
        )
        for fits in (is_json, "*/*".__eq__, is_form, is_multipart, is_text, is_file):
            if media_type := next((name for name in content if fits(name) and name.isprintable()), None):
                stated = mapping(content[media_type]).get("schema")
                wildcard, schema = _UNSTRUCTURED.get(fits, ("application/json", stated))
                return wildcard if "*" in media_type else media_type, schema, declared.required
        if content:
            raise BadDocument(f"a request body of type {', '.join(content)[:200]} is not supported")
        return None, None, False

    def _server(self, servers: Any) -> str:
        if not servers:
            return "/"
        raw = mapping(servers[0] if isinstance(servers, list) else None)
        url: str = self._models.Server.model_validate({"url": raw.get("url")}).url
        variables = mapping(raw.get("variables"))
        return PLACEHOLDER.sub(lambda name: str(mapping(variables.get(name[1])).get("default", name[0])), url.strip())

    def _output_schema(self, responses: dict[str, Any]) -> dict[str, Any]:
        """It accepts any body, since a call that worked must not be reported as failed."""
        success = next((responses[status] for status in sorted(responses) if status.startswith("2")), None)
        try:
            content = mapping(mapping(self._references.follow(success)).get("content"))
            stated = [mapping(content[name]).get("schema") for name in content if is_json(name) or name == "*/*"]
            schemas, definitions = self._outputs.bundle([schema for schema in stated[:1] if schema])
        except BadDocument:  # the request can be made all the same
            schemas, definitions = [], {}
        body = {"anyOf": [_ANY_BODY, *schemas]} if schemas else {}
        properties = {"status": {"type": "integer"}, "headers": _HEADERS, "body": body}
        schema = {"type": "object", "properties": properties, "required": ["status"]}
        return schema | {"$defs": definitions} if definitions else schema


def _input_schema(converter: SchemaConverter, arguments: dict[str, tuple[Any, str | None, bool]]) -> dict[str, Any]:
    schemas, definitions = converter.bundle([schema for schema, _, _ in arguments.values()])
    properties = {
        name: schema | {"description": text[:2000]} if text else schema
        for (name, (_, text, _)), schema in zip(arguments.items(), schemas, strict=True)
    }
    required = [name for name, (_, _, needed) in arguments.items() if needed]
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return schema | {"$defs": definitions} if definitions else schema


def _without_schemas(raw: dict[str, Any]) -> dict[str, Any]:
    """Real documents often break the standard in these keys, harmlessly, so they are not validated."""
    return {key: value for key, value in raw.items() if key not in ("schema", "content", "example", "examples")}
