"""The types of server, as the console introduces them."""

from typing import NamedTuple

from trunkline_common.model.kinds.servers import ServerSpec

CONTROLS = ("rules", "rateLimit", "pinTools")
"""The keys of every type that have a tab of their own."""


class ServerType(NamedTuple):
    spec: type[ServerSpec]
    about: str


_ABOUT = {
    "remote": "A server that already runs at a URL, on the internet or, through a relay, in a private network.",
    "command": "A server from npm or PyPI, started as a job with `npx` or `uvx` when someone connects.",
    "coded": "Your own Python server, packed and published with the CLI, and started as a job.",
    "platform": "Processes, API workflows and connector activities of this folder, as tools. No code needed.",
    "virtual": "Chosen tools of several servers, behind one URL and one consent.",
}


def creatable() -> dict[str, ServerType]:
    known = [name for name in dict.fromkeys([*_ABOUT, *ServerSpec.types]) if name in ServerSpec.types]
    found = {name: ServerType(ServerSpec.types[name], _ABOUT.get(name, "")) for name in known}
    return {name: each for name, each in found.items() if each.spec.declarable}
