"""A runtime's self-hosted server in the catalog."""

import re

from pydantic import TypeAdapter

from trunkline_common.base.errors import SERVER_NOT_FOUND, Reason, Refusal
from trunkline_common.model.kinds.self_hosted import RegisteredTool, SelfHostedServer
from trunkline_common.model.kinds.servers import ServerSpec, server_path
from trunkline_common.model.resource import Ref, Resource, Scope
from trunkline_common.protocol import tunnels
from trunkline_common.protocol.audit import AuditData, new_event
from trunkline_common.protocol.caller import Caller
from trunkline_common.store.catalog import Catalog
from trunkline_policy import access

from .terms import TUNNEL_REFUSED, TunnelTerms

SLUG_TAKEN = Reason("slug_taken", 403, "A runtime tried to register under the slug of a server of another type.")
PERMISSION = "Runtimes.Create"
_MAX_TOOLS_BYTES = 2**18  # every replica keeps each server's tools in memory
_encode = TypeAdapter(list[RegisteredTool]).dump_json


def permitted_folder(catalog: Catalog, caller: Caller, tenant: str, key: str) -> Scope:
    """The folder with that key, if the caller may run runtimes in it."""
    folder = catalog.folder_by_key(caller.org, tenant, key)
    if folder is None:
        raise Refusal(access.FORBIDDEN, f"{caller.principal} has no role with {PERMISSION} in this folder.")
    access.require_manage(catalog, caller, folder, PERMISSION)
    return folder


async def register(
    catalog: Catalog, caller: Caller, tenant: str, folder_key: str, slug: str, tools: list[RegisteredTool]
) -> Resource[SelfHostedServer]:
    """Create the server, or bring its tools up to date. Whatever else was set on it stays."""
    folder = permitted_folder(catalog, caller, tenant, folder_key)
    if not re.fullmatch(ServerSpec.kind.name_pattern, slug):
        raise Refusal(TUNNEL_REFUSED, f"A server's name must be {ServerSpec.kind.name_rule}.")
    tools = _shortened(tools)
    if (old := _existing(catalog, folder, slug)) and old.spec.tools == tools:
        return old
    async with catalog.change() as change:
        folder = permitted_folder(catalog, caller, tenant, folder_key)
        old = _existing(catalog, folder, slug)
        spec = (old.spec if old else SelfHostedServer(type="self-hosted")).model_copy(update={"tools": tools})
        await change.put(Ref(ServerSpec.kind.name, folder, slug), spec)
        if change.edits:
            data = AuditData(
                **folder._asdict(),
                principal=caller.principal,
                client_id=caller.client_id,
                action="update" if old else "create",
                target=f"server {slug}",
            )
            change.record(new_event("relay", "trunkline.change", data))
    return registered(catalog, folder, slug)


def registered(catalog: Catalog, folder: Scope, slug: str) -> Resource[SelfHostedServer]:
    if server := _existing(catalog, folder, slug):
        return server
    raise Refusal(SERVER_NOT_FOUND, "The server has been deleted.")


def runtime_terms(catalog: Catalog, public_url: str, server: Resource[SelfHostedServer]) -> TunnelTerms:
    uid, folder = server.uid, server.ref.scope

    def check(caller: Caller) -> None:
        access.require_manage(catalog, caller, folder, PERMISSION)
        if catalog.by_uid(SelfHostedServer, uid) is None:
            raise Refusal(SERVER_NOT_FOUND, "The server has been deleted.")

    details = {"url": public_url + server_path(catalog, server)}
    return TunnelTerms(tunnels.runtimes_of(uid), check, details, serves=uid.__eq__)


def _existing(catalog: Catalog, folder: Scope, slug: str) -> Resource[SelfHostedServer] | None:
    found = catalog.get(ServerSpec, folder, slug)
    if found and not isinstance(found.spec, SelfHostedServer):
        raise Refusal(SLUG_TAKEN, f"The folder already has a {found.spec.type} server named {slug}.")
    return catalog.get(SelfHostedServer, folder, slug)


def _shortened(tools: list[RegisteredTool]) -> list[RegisteredTool]:
    """A long list may be cut, since it is only displayed: callers get theirs from the runtime."""
    try:
        if len(_encode(tools)) <= _MAX_TOOLS_BYTES:
            return tools
    except ValueError:  # nested too deep, or not text
        pass
    return [RegisteredTool(name=_text(tool.name), description=_text(tool.description[:100])) for tool in tools[:1000]]


def _text(value: str) -> str:
    return value.encode(errors="replace").decode()
