"""`trunkline robot`: it has one tunnel for each process that it runs."""

from pydantic import BaseModel

from trunkline_common.base.errors import Refusal
from trunkline_common.model.kinds.processes import ProcessSpec
from trunkline_common.model.run_requests import robots_of
from trunkline_common.protocol.caller import Caller
from trunkline_common.service.node import Node
from trunkline_runtime.tunnel.frames import Hello

from ..admission import TUNNEL_REFUSED, Admission, read_params
from ..registration import permitted_folder


class Params(BaseModel):
    tenant: str
    folder: str
    """Its key."""
    process: str


async def admit(node: Node, caller: Caller, hello: Hello) -> Admission:
    params = read_params(Params, hello.params)
    folder = permitted_folder(node, caller, params.tenant, params.folder)
    if node.catalog.get(ProcessSpec, folder, params.process) is None:
        raise Refusal(TUNNEL_REFUSED, f"The folder {folder.folder} has no process named {params.process[:100]}.")

    def check(caller: Caller) -> None:
        if permitted_folder(node, caller, params.tenant, params.folder) != folder:
            raise Refusal(TUNNEL_REFUSED, "The folder's key has passed to another folder.")

    return Admission(robots_of(folder, params.process), check, {"process": params.process}, spread=True)
