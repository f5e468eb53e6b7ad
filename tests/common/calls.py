"""Calls to a server that exists only here."""

from trunkline_common.resources.base import Ref, Resource, Scope
from trunkline_common.resources.kinds.remote import RemoteServer
from trunkline_common.tokens import Caller

SPEC = RemoteServer(type="remote", url="https://example.com/mcp")
SERVER = Resource(Ref("server", Scope("acme", "default", "Shared"), "mock"), "uid", SPEC, None, 1)
CALLER = Caller(org="acme", principal="app:ci", uid="ci", scheme="personal")


def new_call(board, verb="POST", caller=CALLER):
    return board.new_call(SERVER, caller, verb, None, {}, f"00-{'1' * 32}-{'1' * 16}-01", resumable=True)
