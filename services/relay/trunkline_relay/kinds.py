"""The kinds of tunnel, and who may open each. A `Hello` names its kind."""

from pydantic import BaseModel

from trunkline_common.base.errors import Refusal
from trunkline_common.model.kinds.processes import ProcessSpec
from trunkline_common.model.kinds.relays import RelaySpec
from trunkline_common.model.kinds.self_hosted import RegisteredTool
from trunkline_common.model.kinds.servers import ServerSpec
from trunkline_common.model.resource import Scope
from trunkline_common.model.run_requests import robots_of
from trunkline_common.protocol import tunnels
from trunkline_common.protocol.caller import Caller
from trunkline_common.store.catalog import Catalog
from trunkline_policy import access
from trunkline_runtime.tunnel.frames import VERSION, Hello

from .registration import permitted_folder, register, runtime_terms
from .terms import TUNNEL_REFUSED, TunnelTerms, read_params


class _RuntimeParams(BaseModel):
    """From `trunkline run`, a runtime of a self-hosted server. `folder` is a key."""

    tenant: str
    folder: str
    slug: str
    tools: list[RegisteredTool] = []


class _AgentParams(BaseModel):
    """From `trunkline relay`, an agent inside a private network."""

    tenant: str
    relay: str


class _RobotParams(BaseModel):
    """From `trunkline robot`, which has one tunnel for each process that it runs. `folder` is a key."""

    tenant: str
    folder: str
    process: str


async def admit(catalog: Catalog, public_url: str, caller: Caller, hello: Hello) -> TunnelTerms:
    match hello.kind if hello.version == VERSION else None:
        case "runtime":
            params = read_params(_RuntimeParams, hello.params)
            server = await register(catalog, caller, params.tenant, params.folder, params.slug, params.tools)
            terms = runtime_terms(catalog, public_url, server)
        case "agent":
            terms = _admit_agent(catalog, caller, read_params(_AgentParams, hello.params))
        case "robot":
            terms = _admit_robot(catalog, caller, read_params(_RobotParams, hello.params))
        case _:
            raise Refusal(TUNNEL_REFUSED, "The platform does not know this kind or version of tunnel. Use its release.")
    terms.check(caller)
    return terms


def _admit_agent(catalog: Catalog, caller: Caller, params: _AgentParams) -> TunnelTerms:
    tenant = Scope(caller.org, params.tenant)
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

    def serves(server_uid: str) -> bool:
        server = catalog.by_uid(ServerSpec, server_uid)
        return server is not None and server.spec.requires(server, None) == group

    return TunnelTerms(group, permitted, {"endpoints": permitted(caller).endpoints}, roaming=True, serves=serves)


def _admit_robot(catalog: Catalog, caller: Caller, params: _RobotParams) -> TunnelTerms:
    folder = permitted_folder(catalog, caller, params.tenant, params.folder)
    if catalog.get(ProcessSpec, folder, params.process) is None:
        raise Refusal(TUNNEL_REFUSED, f"The folder {folder.folder} has no process named {params.process[:100]}.")

    def check(caller: Caller) -> None:
        if permitted_folder(catalog, caller, params.tenant, params.folder) != folder:
            raise Refusal(TUNNEL_REFUSED, "The folder's key has passed to another folder.")

    return TunnelTerms(robots_of(folder, params.process), check, {"process": params.process}, spread=True)
