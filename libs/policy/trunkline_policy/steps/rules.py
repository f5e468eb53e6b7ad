"""The one judgement behind listing, calling and `trunkline can-i`."""

from collections.abc import Sequence
from typing import NamedTuple

from trunkline_common.base.errors import Failure, Reason, Refusal
from trunkline_common.model.kinds.controls import Rule
from trunkline_common.model.kinds.servers import Server
from trunkline_common.protocol.caller import Caller

TOOL_DENIED = Reason("tool_denied", 403, "The server's `rules` do not let this caller use the tool.")
SERVER_DISABLED = Reason("server_disabled", 503, "The server is disabled; `trunkline server enable` ends that.")
_MOST_PERMITS = 2000


class Verdict(NamedTuple):
    allowed: bool
    rule: int | None
    """The rule that decided, counted from 1. None if no rule covers the call."""


def judge(rules: Sequence[Rule], caller: Caller, tool: str) -> Verdict:
    """A job must pass the rules twice: as the caller who started it, and as itself."""
    if caller.starter and not (verdict := judge(rules, caller.starter, tool)).allowed:
        return verdict
    principals = (caller.principal, *caller.groups)
    allowing, has_allow = None, False
    for number, rule in enumerate(rules, 1):
        if rule.effect == "deny":
            if rule.covers(principals, tool.strip()):
                return Verdict(False, number)
        else:
            has_allow = True
            if allowing is None and rule.covers(principals, tool):
                allowing = number
    return Verdict(allowing is not None or not has_allow, allowing)


class Permits:
    """Remembers what was allowed, by all that the judgement depends on, since callers repeat themselves."""

    def __init__(self) -> None:
        self._allowed: set[tuple[str, int, str, frozenset[str], str, str | None]] = set()

    def require(self, server: Server, caller: Caller, tool: str | None) -> None:
        """A call whose name is not text is refused, since a server may make text of it."""
        if tool is None:
            raise Refusal(TOOL_DENIED, "The call must name its tool with a string.")
        groups = (caller.starter or caller).groups
        case = (server.uid, server.revision, caller.principal, groups, tool, caller.started_by)
        if case in self._allowed:
            return
        if not judge(server.spec.rules, caller, tool).allowed:
            who = f"{caller.principal}, started by {caller.started_by}," if caller.starter else caller.principal
            raise Refusal(TOOL_DENIED, f"The server's rules do not let {who} use the tool {tool[:128]!r}.")
        if len(self._allowed) >= _MOST_PERMITS:
            self._allowed.clear()
        self._allowed.add(case)


def disabled(server: Server) -> Failure:
    return Refusal(SERVER_DISABLED, f"The server {server.ref.name} is disabled.", headers={"retry-after": "30"})
