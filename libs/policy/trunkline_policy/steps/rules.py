"""A server's `rules` say who may see and call which tools."""

from collections.abc import Sequence
from typing import NamedTuple

from trunkline_common.base.errors import Reason, Refusal
from trunkline_common.model.kinds.controls import Rule
from trunkline_common.model.kinds.servers import Server
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.tool_lists import Tool
from trunkline_common.store.catalog import Catalog

from ..step import CALL_TOOL, Attempt, Stage, Step, Verdict

TOOL_DENIED = Reason("tool_denied", 403, "The server's `rules` do not let this caller use the tool.")
_DECISION_CACHE_SIZE = 2000


class Rules(Step):
    name = "rules"
    stages = (Stage.DISPATCHER,)
    hides_tools = True
    when_unused = "The server has no rules."

    def __init__(self, catalog: Catalog) -> None:
        super().__init__(catalog)
        # Callers repeat themselves, so allowed calls are remembered, keyed by all that the decision depends on.
        self._decision_cache: set[tuple[object, ...]] = set()

    def applies_to(self, server: Server) -> bool:
        return bool(server.spec.rules)

    def check(self, attempt: Attempt) -> None:
        server, caller, method, tool = attempt
        if method != CALL_TOOL:
            return
        if tool is None:  # a server may turn a number or a list into a name that no rule has judged
            raise Refusal(TOOL_DENIED, "The call must name its tool with a string.")
        groups = (caller.starter or caller).groups
        key = (server.uid, server.revision, caller.principal, groups, tool, caller.started_by)
        if key in self._decision_cache:
            return
        if not decide(server.spec.rules, caller, tool).allowed:
            who = f"{caller.principal}, started by {caller.started_by}," if caller.starter else caller.principal
            raise Refusal(TOOL_DENIED, f"The server's rules do not let {who} use the tool {tool[:128]!r}.")
        if len(self._decision_cache) >= _DECISION_CACHE_SIZE:
            self._decision_cache.clear()
        self._decision_cache.add(key)

    def explain(self, attempt: Attempt) -> Verdict:
        rules = attempt.server.spec.rules
        allowed, number = decide(rules, attempt.caller, attempt.name or "")
        if number:
            rule, verb = rules[number - 1], "allows" if allowed else "denies"
            return Verdict(allowed, f"Rule {number} {verb} {', '.join(rule.tools)} to {', '.join(rule.principals)}.")
        if allowed:
            return Verdict(True, "No rule denies it.")
        return Verdict(False, "The server has allow rules, and none covers this caller and tool.")

    async def visible_tools(self, server: Server, caller: Caller, tools: list[Tool]) -> list[Tool]:
        """Bypasses the cache, which a server could fill with names of any length."""
        return [tool for tool in tools if decide(server.spec.rules, caller, tool.name).allowed]

    def list_version(self, server: Server) -> object:
        return server.spec.rules


class RuleDecision(NamedTuple):
    allowed: bool
    rule: int | None
    """The rule that decided, counted from 1. None if no rule covers the call."""


def decide(rules: Sequence[Rule], caller: Caller, tool: str) -> RuleDecision:
    """A job must pass the rules twice: as the caller who started it, and as itself."""
    if caller.starter and not (decision := decide(rules, caller.starter, tool)).allowed:
        return decision
    principals = (caller.principal, *caller.groups)
    allowing, has_allow = None, False
    for number, rule in enumerate(rules, 1):
        if rule.effect == "deny":
            if rule.covers(principals, tool.strip()):
                return RuleDecision(False, number)
        else:
            has_allow = True
            if allowing is None and rule.covers(principals, tool):
                allowing = number
    return RuleDecision(allowing is not None or not has_allow, allowing)
