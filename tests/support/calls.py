"""Calls to a server that exists only here."""

from trunkline_common.model.kinds.remote import RemoteServer
from trunkline_common.model.resource import Ref, Resource, Scope
from trunkline_common.protocol.caller import Caller

SPEC = RemoteServer(type="remote", url="https://example.com/mcp")
SERVER = Resource(Ref("server", Scope("acme", "default", "Shared"), "mock"), "uid", SPEC, None, 1)
CALLER = Caller(org="acme", principal="app:ci", uid="ci", scheme="personal")


def new_call(call_client, verb="POST", caller=CALLER):
    return call_client.new_call(SERVER, caller, verb, None, {}, f"00-{'1' * 32}-{'1' * 16}-01", resumable=True)
