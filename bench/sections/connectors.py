"""A large OpenAPI document: from applying the manifest until a client has listed every tool."""

import json
import statistics
import time
from typing import Any

import yaml

from testbed.deployment import ADMIN, Up

from ..run import Bench

OPERATIONS = 1000
_KEY = "3f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b"
_HEADERS = {
    "accept": "application/json, text/event-stream",
    "mcp-protocol-version": "2026-07-28",
    "mcp-method": "tools/list",
}
_META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


def _ref(name: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{name}"}


def _document() -> dict[str, Any]:
    """Four operations for each of many resources, whose schemas refer to themselves and to shared ones."""
    fields = {f"field{n}": {"type": "string", "description": f"The field number {n}."} for n in range(10)}
    schemas: dict[str, Any] = {"Owner": {"type": "object", "properties": fields}}
    paths = {}
    for n in range(OPERATIONS // 4):
        name = f"Thing{n}"
        links = {"owner": _ref("Owner"), "parts": {"type": "array", "items": _ref(name)}}
        schemas[name] = {"type": "object", "required": ["field0"], "properties": fields | links}
        content = {"content": {"application/json": {"schema": _ref(name)}}}
        paths[f"/things{n}/{{id}}"] = {
            verb: {
                "operationId": f"{verb}{name}",
                "summary": f"{verb.title()} a thing of the kind {n}",
                "parameters": [
                    {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}},
                    {"name": "limit", "in": "query", "schema": {"type": "integer", "maximum": 100}},
                ],
                "responses": {"200": {"description": "The thing.", **content}},
                **({"requestBody": content} if verb in ("put", "post") else {}),
            }
            for verb in ("get", "put", "post", "delete")
        }
    about = {"openapi": "3.0.3", "info": {"title": "Things", "version": "1"}, "servers": [{"url": "http://127.0.0.1"}]}
    return about | {"paths": paths, "components": {"schemas": schemas}}


def _import(text: str) -> tuple[float, float, int]:
    """The seconds to apply and to list, and the number of pages."""
    folder = {
        "key": _KEY,
        "roles": {"Automation User": [f"app:{ADMIN}"]},
        "connectors": {"things": {"openapi": text}},
        "servers": {"things": {"type": "platform", "tools": {"*": {"activity": "things.*"}}}},
    }
    with Up() as up:
        manifest = up.manifest_file({"tenants": {"default": {"folders": {"Shared": folder}}}}).read_text()
        api, headers = up.api, _HEADERS | {"authorization": f"Bearer {up.token()}"}
        names: set[str] = set()
        cursors: list[dict[str, str]] = [{}]
        began = time.perf_counter()
        api.post("/apply", json={"manifest": manifest}).raise_for_status()
        applied = time.perf_counter()
        for cursor in cursors:
            request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": cursor | {"_meta": _META}}
            reply = up.http.post(f"/{up.org}/default/agenthub_/mcp/{_KEY}/things", json=request, headers=headers)
            result = json.loads(reply.text.rpartition("\ndata:")[2].removeprefix("data:"))["result"]
            names |= {tool["name"] for tool in result["tools"]}
            cursors += [{"cursor": result["nextCursor"]}] if "nextCursor" in result else []
        listed = time.perf_counter()
    if len(names) != OPERATIONS or len(cursors) < 2:
        raise RuntimeError(f"{len(names)} tools were listed, in {len(cursors)} pages")
    return applied - began, listed - applied, len(cursors)


def run(bench: Bench) -> None:
    as_json = json.dumps(_document())
    rows = []
    for form, text in {"JSON": as_json, "YAML": yaml.safe_dump(json.loads(as_json))}.items():
        rounds = [_import(text) for _ in range(bench.rounds)]
        apply, listing = (statistics.median(figures[column] for figures in rounds) for column in (0, 1))
        rows.append((form, len(text) // 1024, apply, listing, rounds[0][2]))
    bench.table([f"{OPERATIONS:,} operations", "KiB", "Apply, s", "List all, s", "Pages"], rows)
    for form, _, apply, listing, _ in rows:
        bench.target(f"seconds to import and list {OPERATIONS:,} operations in {form}", apply + listing, at_most=5)
