"""Refuses early what the rules refuse by names alone, and hides the tools that they always refuse."""

from trunkline_common.model.kinds.rules import Subject, SubjectKind
from trunkline_common.model.kinds.servers import Server
from trunkline_common.protocol import rawjson
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.tool_lists import Tool, for_each_tool

from ..rules.judging import Case, case_of
from ..rules.subjects import named, used_by
from ..step import Attempt, Stage, Step, Verdict


class Rules(Step):
    name = "rules"
    stages = (Stage.DISPATCHER,)
    hides_tools = True
    when_unused = "No rule binds the server."

    def applies_to(self, server: Server) -> bool:
        return bool(self.catalog.policy_of(server).rules)

    def check(self, attempt: Attempt) -> None:
        subject = used_by(attempt)
        if subject is None or subject.kind == "resource":  # a long URI comes here cut short
            return
        if subject.name is None or self.catalog.policy_of(attempt.server).decides_by_names:
            judgement = self._case(attempt, subject).by_names
            attempt.record(*judgement.decisions)
            judgement.enforce(attempt.caller)

    async def explain(self, attempt: Attempt) -> Verdict | None:
        if (subject := used_by(attempt)) is None:
            return None
        case = self._case(attempt, subject)
        if case.conditional and case.by_names.allowed:
            return Verdict(True, "No rule refuses it by names alone.")
        return Verdict(case.by_names.allowed, case.by_names.in_words())

    async def visible_tools(self, server: Server, caller: Caller, tools: list[Tool]) -> list[Tool]:
        policy = self.catalog.policy_of(server)

        def visible(tool: Tool) -> bool:
            case = Case(policy, caller, named("tool", tool.name))  # not remembered, since the server chooses the names
            own = rawjson.value(tool.members.get("annotations", b"null")) if case.reads_annotations else None
            return case.at_best(own if isinstance(own, dict) else None).allowed

        shown = await for_each_tool(visible, tools, sum(tool.size for tool in tools))
        return [tool for tool, show in zip(tools, shown, strict=True) if show]

    def list_version(self, server: Server, kind: SubjectKind) -> object:
        rules = (placed.rule for placed in self.catalog.policy_of(server).rules)
        return [rule for rule in rules if rule.restricts and rule.globs(kind)] or None

    def _case(self, attempt: Attempt, subject: Subject) -> Case:
        return case_of(self.catalog.policy_of(attempt.server), attempt.caller, subject)
