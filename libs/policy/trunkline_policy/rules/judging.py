"""Judges a call by the rules of every level. It needs no service and no server: start at `judge`."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from itertools import groupby
from typing import Any

from trunkline_common.model.kinds.rules import Subject
from trunkline_common.model.policy import Naming, PlacedRule, Policy, PolicyLevel
from trunkline_common.protocol.caller import UNKNOWN_GROUPS, Caller
from trunkline_common.protocol.message import Message

from ..arguments import AmbiguousArguments, raw_param, read_arguments
from .conditions import Condition, Outcome, conditions_of
from .cost import QUICK_STEPS
from .judgement import Finding, Judgement
from .language import ErrorValue
from .residuals import Annotations, Evaluation, Residuals

Arguments = dict[str, Any] | AmbiguousArguments
"""As read, or why they cannot be."""
_MAX_CASES = 4096
_NAMELESS = ErrorValue("the call has no name that can be judged")
_NO_GROUPS = ErrorValue("it reads the caller's groups, and their identity provider sent none")


def judge(
    policy: Policy,
    caller: Caller,
    subject: Subject,
    now: datetime,
    arguments: bytes = b"{}",
    annotations: Annotations = None,
) -> Judgement:
    """`policy` comes from the `policy_of` of a catalog or any other `Index`, and `arguments` is JSON."""
    case = case_of(policy, caller, subject)
    try:
        return case.judge(now, read_arguments(arguments), annotations)
    except AmbiguousArguments as error:
        return case.judge(now, error, annotations)


class Case:
    """One caller and one subject, with the rules that cover them by name."""

    def __init__(self, policy: Policy, caller: Caller, subject: Subject) -> None:
        self._subject = subject
        # A job must pass the rules twice: as the caller who started it, and as itself.
        callers = [each for each in (caller.starter, caller) if each]
        self._by_caller = [_CallerRules(policy, each, naming) for naming in policy.namings(subject) for each in callers]
        conditions = [condition for rules in self._by_caller for condition in rules.conditions.each]
        self.conditional = bool(conditions)
        self.reads_arguments = any(condition.reads_arguments for condition in conditions)
        self.reads_annotations = subject.kind == "tool" and any(each.reads_annotations for each in conditions)
        self._conditions = conditions
        self._residuals: Residuals | None = None  # making them compiles the conditions, which a dispatcher never needs

    @cached_property
    def by_names(self) -> Judgement:
        """Refuses only what is refused whatever the conditions say."""
        return self._judgement(tuple((None,) * len(rules.conditions.each) for rules in self._by_caller))

    def at_best(self, annotations: Annotations = None) -> Judgement:
        """Refuses only what is refused for any arguments and at any time."""
        return self._judgement(tuple(rules.known_outcomes(annotations) for rules in self._by_caller))

    def arguments_in(self, message: Message) -> Arguments:
        """Empty if no condition reads them."""
        try:
            return read_arguments(raw_param(message, "arguments")) if self.reads_arguments else {}
        except AmbiguousArguments as error:
            return error

    def judge(self, now: datetime, arguments: Arguments, annotations: Annotations = None) -> Judgement:
        """It may take seconds, so not on the event loop."""
        if judgement := self.judge_quickly(now, arguments, annotations):
            return judgement
        annotations = annotations if self._subject.kind == "tool" else {}
        evaluations = [rules.evaluate(now, arguments, annotations) for rules in self._by_caller]
        judgement = self._judgement([each.outcomes for each in evaluations])
        if isinstance(arguments, dict) and not any(each.obstructed for each in evaluations):
            self._residuals = self._residuals or Residuals(self._conditions)
            self._residuals.learn(evaluations, judgement)
        return judgement

    def judge_quickly(self, now: datetime, arguments: Arguments, annotations: Annotations = None) -> Judgement | None:
        """None unless `judge` has had a call like this one, and found it cheap."""
        if not self.conditional:
            return self.by_names
        if self._residuals is None or not isinstance(arguments, dict):
            return None
        return self._residuals.judgement(now, arguments, annotations if self._subject.kind == "tool" else {})

    def _judgement(self, outcomes: Sequence[Sequence[Outcome | None]]) -> Judgement:
        findings = (each for rules, own in zip(self._by_caller, outcomes, strict=True) for each in rules.findings(own))
        return Judgement(tuple(findings), self._subject)


_cases: dict[object, Case] = {}


def case_of(policy: Policy, caller: Caller, subject: Subject) -> Case:
    """Callers repeat themselves, so cases are remembered, keyed by all that they depend on."""
    key = (policy, subject, _identity(caller), caller.starter and _identity(caller.starter))
    if (case := _cases.get(key)) is None:
        case = Case(policy, caller, subject)
        if len(_cases) >= _MAX_CASES:
            _cases.clear()
        if len(subject.name or "") <= 1024:
            _cases[key] = case
    return case


def _identity(caller: Caller) -> object:
    return caller.principal, caller.groups, caller.client_id


class _CallerRules:
    """The rules that concern a subject, and which of them cover one caller."""

    def __init__(self, policy: Policy, caller: Caller, naming: Naming) -> None:
        principals, server, subject = (caller.principal, *caller.groups), policy.server.ref, naming.subject
        rules = [each for each in naming.rules if each.rule.globs(subject.kind) and each.level.binds(subject)]
        self._rules = [(each, naming.is_covered(each, principals)) for each in rules]
        self._subject = subject
        sources = [each.rule.when for each, covers in self._rules if covers and each.rule.when]
        self.conditions = conditions_of(tuple(sources))
        self._variables = {
            "tool.name": subject.name or "",
            "server.name": server.name,
            "server.folder": server.scope.folder,
            "caller.principal": caller.principal,
            "caller.groups": sorted(caller.groups),
            "caller.client": caller.client_id or "",
        }
        self._groups_known = UNKNOWN_GROUPS not in caller.groups
        if not self._groups_known:
            del self._variables["caller.groups"]

    def evaluate(self, now: datetime, arguments: Arguments, annotations: Annotations) -> Evaluation:
        variables = self._variables | {"now": now, "tool.annotations": annotations}
        if isinstance(arguments, dict):
            variables["args"] = arguments
        obstacles = [_obstacle(each, arguments, annotations, self._groups_known) for each in self.conditions.each]
        return Evaluation(self.conditions, variables, self.conditions.outcomes(variables, obstacles), any(obstacles))

    def known_outcomes(self, annotations: Annotations) -> list[bool | None]:
        """Without `args` and `now`, a condition that needs them errs. Its outcome is then None, for unknown."""
        variables = self._variables | ({} if annotations is None else {"tool.annotations": annotations})
        if self._subject.template:
            del variables["tool.name"]
        outcomes = self.conditions.outcomes(variables, budget=QUICK_STEPS)  # a list asks this of each entry
        return [each if isinstance(each, bool) else None for each in outcomes]

    def findings(self, outcomes: Sequence[Outcome | None]) -> Iterator[Finding]:
        remaining = iter(outcomes)
        judged = [(each, covers and (next(remaining) if each.rule.when else True)) for each, covers in self._rules]
        if self._subject.name is None:
            judged = [(each, covers and _NAMELESS) for each, covers in self._rules]
        for level, at_level in groupby(judged, lambda pair: pair[0].level):
            yield from _findings_at(level, list(at_level), self._rules)


def _obstacle(
    condition: Condition, arguments: object, annotations: Annotations, groups_known: bool
) -> ErrorValue | None:
    if condition.reads_groups and not groups_known:
        return _NO_GROUPS
    if condition.reads_annotations and annotations is None:
        return ErrorValue("it reads the tool's annotations, and the server has not been seen to list that tool")
    if condition.reads_arguments and not isinstance(arguments, dict):
        return ErrorValue(str(arguments).removesuffix(".").replace("The", "the", 1))
    if isinstance(arguments, dict) and (key := condition.keys.look_alike_in(arguments)):
        return ErrorValue(f"the key {key[:60]!r} looks like one that it reads, and is spelled differently")
    return None


def _findings_at(
    level: PolicyLevel, judged: list[tuple[PlacedRule, Outcome | None]], by_names: list[tuple[PlacedRule, bool]]
) -> Iterator[Finding]:
    """A deny wins. Where a level has allow rules, one of them must cover the call."""
    for placed, outcome in judged:
        rule, enforced = placed.rule, placed.rule.mode == "enforce"
        if isinstance(outcome, ErrorValue):
            yield Finding(level, placed, "error", enforced, rule.message, outcome.text)
        elif outcome and (rule.effect != "allow" or not enforced):
            yield Finding(level, placed, rule.effect, enforced, rule.message)
    allows = [(placed, outcome) for placed, outcome in judged if placed.rule.effect == "allow"]
    binding = [(placed, outcome) for placed, outcome in allows if placed.rule.mode == "enforce"]
    if allowing := next((placed for placed, outcome in binding if outcome is True), None):
        yield Finding(level, allowing, "allow", True)
    elif allows and not any(outcome is True or outcome is None for _, outcome in binding or allows):
        message = " ".join(dict.fromkeys(placed.rule.message for placed, _ in binding if placed.rule.message))
        numbers = {placed.number for placed, covers in by_names if covers and placed.level is level}
        unmet = next((placed.number for placed, _ in binding or allows if placed.number in numbers), None)
        yield Finding(level, None, "deny", bool(binding), message, unmet=unmet)
