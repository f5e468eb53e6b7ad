"""`trunkline relay`: an agent inside a private network."""

from pydantic import BaseModel

from trunkline_common.base.errors import Refusal
from trunkline_common.model.kinds.relays import RelaySpec
from trunkline_common.model.kinds.servers import ServerSpec
from trunkline_common.model.resource import Scope
from trunkline_common.protocol import tunnels
from trunkline_common.protocol.caller import Caller
from trunkline_common.service.node import Node
from trunkline_policy import access
from trunkline_runtime.tunnel.frames import Hello

from ..admission import Admission, read_params


class Params(BaseModel):
    tenant: str
    relay: str


async def admit(node: Node, caller: Caller, hello: Hello) -> Admission:
    params = read_params(Params, hello.params)
    catalog, tenant = node.catalog, Scope(caller.org, params.tenant)
    group = tunnels.agents_of(caller.org, params.tenant, params.relay)

    def permitted(caller: Caller) -> RelaySpec:
        relay = catalog.get(RelaySpec, tenant, params.relay)
        principals = caller.groups | {caller.principal}
        listed = relay is not None and not principals.isdisjoint(relay.spec.agents)
        unbound = caller.resource is None and access.has_scope(caller, "OR.Execution")
        if relay is None or not ((listed and unbound) or access.is_admin(caller, tenant.org)):
            text = f"The tenant has no relay {params.relay[:64]} whose agents include {caller.principal}."
            raise Refusal(access.FORBIDDEN, text)
        return relay.spec

    def check(caller: Caller) -> None:
        permitted(caller)

    def serves(server_uid: str) -> bool:
        server = catalog.by_uid(ServerSpec, server_uid)
        return server is not None and server.spec.requires(server, None) == group

    return Admission(group, check, {"endpoints": permitted(caller).endpoints}, roaming=True, serves=serves)
