import pytest

from trunkline_common.base.errors import Failure
from trunkline_common.model.kinds.remote import RemoteServer
from trunkline_common.model.resource import Ref, Resource, Scope
from trunkline_common.protocol.caller import Caller
from trunkline_policy.step import Attempt
from trunkline_policy.steps.rules import Rules

ANN = Caller.model_construct(principal="user:ann", groups=frozenset({"group:ops"}))
OPS_READ = [
    {"effect": "allow", "principals": ["group:ops"], "tools": ["read"]},
    {"effect": "deny", "principals": ["user:bob"]},
]
NOBODY = [{"effect": "deny"}]


def server(rules, uid="one", revision=1):
    spec = RemoteServer.model_validate({"type": "remote", "url": "https://mcp.example/", "rules": rules})
    return Resource(Ref("server", Scope(), "app"), uid, spec, None, revision)


@pytest.mark.parametrize(
    ("target", "caller", "tool"),
    [
        (server(NOBODY, uid="other"), ANN, "read"),
        (server(NOBODY, revision=2), ANN, "read"),
        (server(OPS_READ), ANN.model_copy(update={"principal": "user:bob"}), "read"),
        (server(OPS_READ), ANN.model_copy(update={"groups": frozenset()}), "read"),
        (server(OPS_READ), ANN, "write"),
    ],
    ids=["server", "revision", "principal", "groups", "tool"],
)
def test_an_allowed_call_vouches_for_no_other(target, caller, tool):
    rules = Rules(None)
    for _ in range(2):
        rules.check(Attempt(server(OPS_READ), ANN, "tools/call", "read"))
        with pytest.raises(Failure, match="do not let"):
            rules.check(Attempt(target, caller, "tools/call", tool))
