"""List, get, put and delete, for every kind of resource that has a key."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, cast

from fastapi import APIRouter, Body, Depends, Header, Query, Response
from pydantic import BaseModel, Field
from pydantic.json_schema import models_json_schema

from trunkline_common.base.errors import Failure
from trunkline_common.model.kinds.places import FolderSpec, folder_key
from trunkline_common.model.kinds.servers import Server, ServerSpec
from trunkline_common.model.resource import Kind, Level, Problem, Ref, Resource, Scope, Spec, kinds
from trunkline_common.protocol.caller import Caller
from trunkline_common.service.node import Node

from .. import operations
from ..declarations import container_of
from ..problems import Invalid
from .deps import FOLDER, ORG, TENANT, CallerDep, FolderDep, FolderName, NodeDep

router = APIRouter()
_SCHEMAS = "#/components/schemas/"
Dependency = Callable[..., Coroutine[Any, Any, Any]]


class Item(BaseModel):
    kind: str
    name: str
    org: str
    tenant: str
    folder: str = Field(description="The path of the folder that holds it.")
    spec: dict[str, Any] = Field(description="Without the keys that have their default. Secrets are masked.")
    url: str | None = Field(None, description="A server's MCP URL.")
    key: str | None = Field(None, description="A folder's key.")
    path: str | None = Field(None, description="A folder's own path.")


def item(node: Node, caller: Caller, resource: Resource[Spec]) -> dict[str, Any]:
    ref = resource.ref
    shown = {"kind": ref.kind, "name": ref.name, **ref.scope._asdict(), "spec": operations.show(node, caller, resource)}
    if isinstance(resource.spec, ServerSpec):
        shown["url"] = operations.server_url(node, cast("Server", resource))
    if isinstance(resource.spec, FolderSpec):
        shown |= {"key": folder_key(ref.inside, resource.spec), "path": ref.inside.folder}
    return shown


def _variants(kind: Kind) -> list[type[Spec]]:
    return list(dict.fromkeys(getattr(kind.spec, "types", {}).values())) or [kind.spec]


def _spec_schema(kind: Kind) -> dict[str, Any]:
    choices = [{"$ref": _SCHEMAS + variant.__name__} for variant in _variants(kind)]
    return {"oneOf": choices} if len(choices) > 1 else choices[0]


def spec_schemas() -> dict[str, Any]:
    """The components that the routes here refer to. Bodies are validated by the planner, as a manifest's are."""
    public = [kind for kind in kinds().values() if kind.key]
    models: list[type[BaseModel]] = [Item, *(variant for kind in public for variant in _variants(kind))]
    _, found = models_json_schema([(model, "validation") for model in models], ref_template=_SCHEMAS + "{model}")
    schemas: dict[str, Any] = found["$defs"]
    for kind in public:
        name = _title(kind) + "Item"
        schemas[name] = {"allOf": [{"$ref": _SCHEMAS + "Item"}, {"properties": {"spec": _spec_schema(kind)}}]}
        properties = {"items": {"type": "array", "items": {"$ref": _SCHEMAS + name}}, "total": {"type": "integer"}}
        schemas[_title(kind) + "List"] = {"type": "object", "properties": properties, "required": list(properties)}
    return schemas


def _title(kind: Kind) -> str:
    return kind.name[0].upper() + kind.name[1:]


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


async def _platform() -> Scope:
    return Scope()


async def _org(org: str) -> Scope:
    return Scope(org)


async def _tenant(org: str, tenant: str) -> Scope:
    return Scope(org, tenant)


async def _in_folder(folder: FolderDep) -> Scope:
    return folder


async def _org_ref(org: str) -> Ref:
    return Ref("org", Scope(), org)


async def _tenant_ref(org: str, tenant: str) -> Ref:
    return Ref("tenant", Scope(org), tenant)


async def _folder_ref(folder: FolderDep) -> Ref:
    return container_of(folder)


async def _new_folder_ref(node: NodeDep, caller: CallerDep, org: str, tenant: str, folder: FolderName) -> Ref:
    try:
        return container_of(operations.find_folder(node, caller, org, tenant, folder))
    except Failure:
        steps = folder.split(":")
    if not all(steps):
        raise Invalid([Problem(("folder",), "must be a key, or names joined by :")])
    return container_of(Scope(org, tenant, "/".join(steps)))


_PLACES: dict[Level, tuple[str, Dependency]] = {
    Level.PLATFORM: ("", _platform),
    Level.ORG: (ORG, _org),
    Level.TENANT: (TENANT, _tenant),
    Level.FOLDER: (FOLDER, _in_folder),
}
_CONTAINERS: dict[str, tuple[str, Dependency]] = {
    "org": (ORG, _org_ref),
    "tenant": (TENANT, _tenant_ref),
    "folder": (FOLDER, _folder_ref),
}


def _add_list(kind: Kind, level: Level, below: bool) -> None:
    prefix, place = _PLACES[level]
    where = " in every folder of a tenant" if below else ""

    @router.get(
        f"{prefix}/{kind.key}",
        tags=[str(kind.key)],
        summary=f"List {kind.key}{where}",
        operation_id=f"list{'All' if below else ''}{_title(kind)}s",
        responses={200: _json({"$ref": f"{_SCHEMAS}{_title(kind)}List"})},
        response_model=None,
    )
    async def list_(
        node: NodeDep,
        caller: CallerDep,
        scope: Annotated[Scope, Depends(place)],
        limit: Annotated[int, Query(ge=1, le=1000)] = 1000,
        offset: Annotated[int, Query(ge=0)] = 0,
    ) -> dict[str, Any]:
        found = operations.list_resources(node, caller, kind, scope, below)
        return {
            "items": [item(node, caller, resource) for resource in found[offset : offset + limit]],
            "total": len(found),
        }


def _add_item(kind: Kind) -> None:
    prefix, place = _PLACES[kind.level]

    async def named(scope: Annotated[Scope, Depends(place)], name: str) -> Ref:
        return Ref(kind.name, scope, name)

    path, address = _CONTAINERS.get(kind.name, (f"{prefix}/{kind.key}/{{name}}", named))
    new_address = _new_folder_ref if kind.name == "folder" else address
    reply = _json({"$ref": f"{_SCHEMAS}{_title(kind)}Item"})

    def about(verb: str) -> dict[str, Any]:
        summary = f"{verb.title()} one of the {kind.key}"
        return {"tags": [kind.key], "summary": summary, "operation_id": verb + _title(kind), "response_model": None}

    @router.get(path, responses={200: reply}, **about("get"))
    async def get(node: NodeDep, caller: CallerDep, ref: Annotated[Ref, Depends(address)]) -> dict[str, Any]:
        return item(node, caller, operations.get_resource(node, caller, ref))

    body = {"requestBody": _json(_spec_schema(kind))}

    @router.put(path, responses={200: reply, 201: reply}, openapi_extra=body, **about("put"))
    async def put(
        node: NodeDep,
        caller: CallerDep,
        ref: Annotated[Ref, Depends(new_address)],
        spec: Annotated[dict[str, Any], Body()],
        response: Response,
        if_none_match: Annotated[str | None, Header(description="`*` refuses to replace one that exists.")] = None,
    ) -> dict[str, Any]:
        response.status_code = 200 if node.catalog.find(ref) else 201
        return item(node, caller, await operations.put_resource(node, caller, ref, spec, only_new=if_none_match == "*"))

    @router.delete(path, status_code=204, **about("delete"))
    async def delete(node: NodeDep, caller: CallerDep, ref: Annotated[Ref, Depends(address)]) -> None:
        await operations.delete_resource(node, caller, ref)


for _kind in kinds().values():
    if _kind.key:
        _add_list(_kind, _kind.level, below=_kind.name == "folder")
        if _kind.level is Level.FOLDER:
            _add_list(_kind, Level.TENANT, below=True)
        _add_item(_kind)
