"""A package's entry points: reading them from `entry-points.json`, and finding the one that a process runs."""

import json
import re
from dataclasses import dataclass
from typing import Any

from ...base.errors import Failure, Reason, Refusal
from ...protocol import rawjson
from ..kinds.processes import EntryPoint, PackageSpec, ProcessSpec, ProcessType, find_package
from ..resource import Resource, Scope, Tree
from .archive import PACKAGE_INVALID, PACKAGE_MISSING, Archive

NO_ENTRY_POINT = Reason("no_entry_point", 502, "The process's package has no entry point that it could run as a tool.")

ENTRY_POINTS = "entry-points.json"
FUNCTION = r"[^:\x00]+\.py:\w+"
_MAX_DEPTH = 64


@dataclass(frozen=True)
class Runnable:
    process: Resource[ProcessSpec]
    package: Resource[PackageSpec]
    entry_name: str
    entry: EntryPoint
    type: ProcessType


def runnable(tree: Tree, folder: Scope, name: str) -> Runnable:
    """Raises `Failure` with whatever is missing."""
    process = tree.get(ProcessSpec, folder, name)
    if process is None:
        raise Refusal(PACKAGE_MISSING, f"The folder {folder.folder} has no process named {name}.")
    spec = process.spec
    package = find_package(tree, folder, spec.package, spec.version)
    if package is None:
        wanted = f"{spec.package} {spec.version}" if spec.version else spec.package
        raise Refusal(PACKAGE_MISSING, f"The package {wanted} is not published in {folder.folder} or above it.")
    entries = package.spec.entry_points
    only = next(iter(entries)) if len(entries) == 1 else None
    chosen = next((key for key in ([spec.entry] if spec.entry else [only, process.ref.name]) if key in entries), None)
    if chosen is None:
        choice = f"Set the process's entry to one of: {', '.join(entries)}." if entries else "It has none."
        raise Refusal(NO_ENTRY_POINT, f"The process {name} needs an entry point of {package.ref.name}. {choice}")
    entry = entries[chosen]
    if spec.type in ("agent", "agentic") and entry.function is None:
        raise Refusal(NO_ENTRY_POINT, f"{chosen} is not a Python function, so only a process of type rpa can run it.")
    return Runnable(process, package, chosen, entry, spec.type or ("agent" if entry.function else "rpa"))


def read_entry_points(archive: Archive) -> dict[str, EntryPoint]:
    """`uipath pack` names each entry in `filePath`, and says in `uipath.json` which function that is."""
    listed = _document(archive, ENTRY_POINTS).get("entryPoints", [])
    if not isinstance(listed, list) or not all(isinstance(item, dict) for item in listed):
        raise _invalid("must have a list of objects in entryPoints")
    listed = [item for item in listed if item.get("type") != "mcpserver"]
    config = _document(archive, "uipath.json") if listed else {}
    tables = [table for key in ("agents", "functions") if isinstance(table := config.get(key), dict)]
    functions = {name: function for table in tables for name, function in table.items()}
    entries = {}
    for item in listed:
        name = item.get("filePath")
        if not isinstance(name, str) or not re.fullmatch(r"[^\x00-\x1f]{1,200}", name):
            raise _invalid("has an entry point without a usable filePath")
        function = item.get("function") or functions.get(name)
        if function is not None and not (isinstance(function, str) and re.fullmatch(FUNCTION, function)):
            raise _invalid(f"has a function for {name} that is not of the form FILE.py:NAME")
        output = _schema(item.get("output"), f"{name}'s output")
        entries[name] = EntryPoint(
            function=function,
            description=str(item.get("description") or "")[:4000],
            input=_schema(item.get("input"), f"{name}'s input") or {"type": "object"},
            output=output if output is None or "function" in item else _with_nulls(output),
        )
    return entries


def _invalid(why: str, file: str = ENTRY_POINTS) -> Failure:
    return Refusal(PACKAGE_INVALID, f"The package's {file} {why}.")


def _document(archive: Archive, file: str) -> dict[str, Any]:
    data = archive.project_file(file) or b"{}"
    if rawjson.deeper_than(data, _MAX_DEPTH):
        raise _invalid(f"is nested more than {_MAX_DEPTH} deep", file)
    try:
        document = json.loads(data)
    except ValueError as error:
        raise _invalid(f"is not JSON: {error}", file) from None
    if not isinstance(document, dict):
        raise _invalid("is not a JSON object", file)
    return document


def _schema(schema: Any, what: str) -> dict[str, Any] | None:
    """None unless it describes an object."""
    from jsonschema import Draft202012Validator, SchemaError

    if not isinstance(schema, dict) or schema.get("type") != "object":
        return None
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise _invalid(f"has a bad schema for {what}, at {error.json_path}: {error.message[:200]}") from None
    if re.search(r'"\$(ref|dynamicRef)": "(?!#)', json.dumps(schema)):
        raise _invalid(f"has a $ref that leads outside the schema of {what}")
    return {key: value for key, value in schema.items() if key != "$schema"}


def _with_nulls(schema: dict[str, Any]) -> dict[str, Any]:
    """UiPath's tools describe a value that may be null as if it could not be, and clients would refuse the output."""

    def member(inner: Any) -> Any:
        if not isinstance(inner, dict):
            return inner
        inner = _with_nulls(inner)
        if isinstance(inner.get("type"), str) and inner["type"] != "null":
            inner["type"] = [inner["type"], "null"]
        return inner | ({"enum": [*inner["enum"], None]} if "enum" in inner else {})

    changed = {"items": member(schema["items"])} if "items" in schema else {}
    if "properties" in schema:
        changed["properties"] = {name: member(inner) for name, inner in schema["properties"].items()}
    return schema | changed
