"""Decides whether a token may reach the server at an address."""

from trunkline_common import access
from trunkline_common.controls.rules import disabled
from trunkline_common.errors import SERVER_NOT_FOUND, Refusal
from trunkline_common.node import Node
from trunkline_common.resources.base import Resource
from trunkline_common.resources.kinds.servers import ServerSpec
from trunkline_common.tokens import TOKEN_INVALID, Caller

from .addresses import ServerAddress

_REMEMBERED = 50_000


class Admission:
    """Remembers what it allowed until the catalog changes."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._revision = -1
        self._allowed: dict[tuple[int, ServerAddress], tuple[Caller, Resource[ServerSpec]]] = {}

    def server_for(self, caller: Caller, address: ServerAddress) -> Resource[ServerSpec]:
        if self._revision != self._node.catalog.revision or len(self._allowed) > _REMEMBERED:
            self._revision, self._allowed = self._node.catalog.revision, {}
        key = (id(caller), address)  # the entry holds the caller, so its id cannot pass to another
        if key not in self._allowed:
            self._allowed[key] = (caller, self._decide(caller, address))
        return self._allowed[key][1]

    def _decide(self, caller: Caller, address: ServerAddress) -> Resource[ServerSpec]:
        catalog, public_url = self._node.catalog, self._node.settings.public_url
        folder = catalog.folder_by_key(address.org, address.tenant, address.folder_key)
        server = catalog.get(ServerSpec, folder, address.slug) if folder else None
        tenant_url = f"{public_url}/{address.org}/{address.tenant}"
        if caller.resource and caller.resource not in (public_url + address.path, tenant_url):
            raise Refusal(TOKEN_INVALID, "The token was issued for another server.")
        if server is None:
            # Only someone who may view the folder's servers learns that one is missing.
            access.require(catalog, caller, folder, "MCPServers.View")
            raise Refusal(SERVER_NOT_FOUND, f"The folder has no server named {address.slug[:60]}.")
        access.require_call(catalog, caller, server)
        if server.spec.disabled:
            raise disabled(server)
        return server
