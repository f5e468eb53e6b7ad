"""What a signed-in caller can do with resources. The API and the console are two faces of these functions."""

import asyncio
from collections.abc import Mapping
from typing import Any, cast

from trunkline_common.base.errors import Refusal
from trunkline_common.model import secrets
from trunkline_common.model.kinds.places import FolderSpec
from trunkline_common.model.kinds.servers import Server, server_path
from trunkline_common.model.resource import Kind, Ref, Resource, Scope, Spec
from trunkline_common.protocol.caller import Caller
from trunkline_common.service.node import Node
from trunkline_openapi.specs import exported
from trunkline_policy import access

from . import permissions
from .audit.changes import refusals_recorded
from .declarations import Declaration, container_of, declarable
from .difference import Difference
from .manifest.document import Document, Lookup
from .manifest.layout import compose, declarations
from .planner import Request, carry_out
from .problems import NOT_FOUND


def show(node: Node, caller: Caller, resource: Resource[Spec], export: bool = False) -> dict[str, Any]:
    """Every caller and every job may view a server, and no guess tells all secrets from other headers and variables."""
    wary = resource.ref.kind != "asset" and not permissions.allowed(node.catalog, caller, resource.ref, "Edit")
    keys = node.settings.require_store_keys()
    return exported(resource, keys) if export and not wary else secrets.display(resource, keys, wary=wary)


def server_url(node: Node, server: Server) -> str:
    return node.settings.public_url + server_path(node.catalog, server)


def get_resource(node: Node, caller: Caller, ref: Ref) -> Resource[Spec]:
    permissions.require(node.catalog, caller, ref, "View")
    if found := node.catalog.find(ref):
        return found
    raise Refusal(NOT_FOUND, f"There is no {ref}.")


def get_server(node: Node, caller: Caller, ref: Ref) -> Server:
    return cast("Server", get_resource(node, caller, ref))


def list_resources(node: Node, caller: Caller, kind: Kind, scope: Scope, below: bool = False) -> list[Resource[Spec]]:
    """The resources in a scope. A list that spans folders, or is of containers, holds what the caller may view."""
    catalog = node.catalog
    filtered = below or kind.name in ("org", "folder")
    if not filtered or (scope.org and scope.org != caller.org):
        access.require_manage(catalog, caller, scope, kind.permission and f"{kind.permission}.View")
    if access.is_admin(caller, scope.org):
        get_resource(node, caller, container_of(scope))
    found = catalog.below(kind.spec, scope) if below else catalog.all(kind.spec, scope)
    return [item for item in found if not filtered or permissions.allowed(catalog, caller, item.ref, "View")]


def visible_folders(node: Node, caller: Caller, org: str, tenant: str = "") -> list[Resource[FolderSpec]]:
    found = list_resources(node, caller, FolderSpec.kind, Scope(org, tenant), below=True)
    return sorted(cast("list[Resource[FolderSpec]]", found), key=lambda folder: str(folder.ref.inside).split("/"))


def folder_named(node: Node, org: str, tenant: str, key_or_path: str) -> Scope:
    """It need not exist."""
    path = key_or_path.replace(":", "/").strip("/")
    return node.catalog.folder_by_key(org, tenant, key_or_path) or Scope(org, tenant, path)


def find_folder(node: Node, caller: Caller, org: str, tenant: str, key_or_path: str) -> Scope:
    """A folder that the caller has a role in. To anyone else, it answers as one that does not exist."""
    catalog, scope = node.catalog, folder_named(node, org, tenant, key_or_path)
    exists = bool(scope.folder and catalog.find(container_of(scope)))
    if access.is_admin(caller, org) and not exists:
        raise Refusal(NOT_FOUND, f"The tenant {tenant} has no folder {key_or_path}.")
    if exists and (access.is_admin(caller, org) or access.roles_of(catalog, caller, scope)):
        return scope
    raise Refusal(access.FORBIDDEN, f"{caller.principal} has no role in a folder {key_or_path}.")


async def put_resource(
    node: Node,
    caller: Caller,
    ref: Ref,
    data: dict[str, Any],
    only_new: bool = False,
    merge: bool = False,
    read_at: int | None = None,
) -> Resource[Spec]:
    """Create or replace a resource; with `merge`, keys that `data` omits keep their values."""
    org = ref.scope.org or ref.name
    with refusals_recorded(node, caller, ref, "update" if node.catalog.find(ref) else "create"):
        request = Request(org, [Declaration(ref, data, merge=merge)], only_new=only_new, read_at=read_at)
        await carry_out(node.catalog, caller, request)
    return get_resource(node, caller, ref)


async def delete_resource(node: Node, caller: Caller, ref: Ref) -> None:
    with refusals_recorded(node, caller, ref, "delete"):
        await carry_out(node.catalog, caller, Request(ref.scope.org or ref.name, deleted=[ref]))


def read_manifest(
    text: str | Mapping[str, str], variables: Lookup, prune: bool = False, dry_run: bool = False
) -> Request:
    document = Document(text, variables)
    declared = declarations(document)
    return Request(
        declared[0].ref.name,
        declared,
        prune=prune,
        dry_run=dry_run,
        spelling=document.text_of,
        line_of=document.line_of,
    )


async def apply_manifest(
    node: Node,
    caller: Caller,
    text: str | Mapping[str, str],
    variables: Lookup,
    prune: bool = False,
    dry_run: bool = False,
) -> list[Difference]:
    request = await asyncio.to_thread(read_manifest, text, variables, prune, dry_run)
    with refusals_recorded(node, caller, request.declared[0].ref, "apply"):
        if request.org != caller.org:
            raise Refusal(access.FORBIDDEN, f"The manifest is for {request.org}, but the token is for {caller.org}.")
        return await carry_out(node.catalog, caller, request)


async def export_manifest(node: Node, caller: Caller, org: str) -> dict[str, Any]:
    """A manifest of all that the caller may view. Applying it changes nothing."""
    if org != caller.org:
        access.require_manage(node.catalog, caller, Scope(org), None)
    node.catalog.unreadable.refuse_inside(Scope(org))  # a manifest that left a row out would lose its restrictions
    shown = []
    for count, item in enumerate(sorted(node.catalog, key=lambda item: (item.ref.scope, item.ref))):
        if declarable(item.spec) and permissions.allowed(node.catalog, caller, item.ref, "View"):
            shown.append((item.ref, show(node, caller, item, export=True)))
        if count % 100 == 0:
            await asyncio.sleep(0)
    return compose(org, shown)
