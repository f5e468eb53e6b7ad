"""`trunkline run`: a runtime of a self-hosted server."""

from pydantic import BaseModel

from trunkline_common.model.kinds.self_hosted import RegisteredTool
from trunkline_common.protocol.caller import Caller
from trunkline_common.service.node import Node
from trunkline_runtime.tunnel.frames import Hello

from ..admission import Admission, read_params
from ..registration import admission_for, register


class Params(BaseModel):
    tenant: str
    folder: str
    """Its key."""
    slug: str
    tools: list[RegisteredTool] = []


async def admit(node: Node, caller: Caller, hello: Hello) -> Admission:
    params = read_params(Params, hello.params)
    return admission_for(node, await register(node, caller, params.tenant, params.folder, params.slug, params.tools))
