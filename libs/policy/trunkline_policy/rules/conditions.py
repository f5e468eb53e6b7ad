"""A rule's `when`: what is wrong with one, what it reads, and whether it holds."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import Any

from trunkline_common.model.kinds.rules import Rule
from trunkline_common.model.resource import Problem

from .cost import MAX_STEPS, SMALL, Size, Unbounded, size_of, steps_of
from .language import MATCHES_KEPT, VARIABLES, ErrorValue, compiled, evaluate
from .spellings import KeysRead, with_plain_principals
from .syntax import Constant, Node, Variable, nodes_in, tree_of

Outcome = bool | ErrorValue
_PATTERN = re.compile(r"""\.matches\(\s*([rR]?(["'])(?:(?!\2)[^\\\n]|\\.)*\2)\s*\)""")
_TOO_COSTLY = ErrorValue("it could take too much time or memory on arguments of this size")
_MAX_SIZES = 256


def condition_problems(rules: Sequence[Rule]) -> Iterator[Problem]:
    for index, rule in enumerate(rules):
        if rule.when and (fault := _fault_of(rule.when)):
            text = f"at line {fault.line}, column {fault.column} of the condition: {fault.text}"
            yield Problem(("rules", index, "when"), text)


def _fault_of(source: str) -> ErrorValue | None:
    expression = compiled(source)
    if isinstance(expression, ErrorValue):
        return expression
    if (gives := expression.return_type().name()) not in ("BOOL", "DYN"):
        return ErrorValue(f"it must give true or false, and gives {gives.lower()}")
    for pattern in _PATTERN.finditer(source):  # a pattern is otherwise read only at a call
        if isinstance(fault := evaluate(f"''.{MATCHES_KEPT}({pattern[1]})", {}), ErrorValue):
            lines = source[: pattern.start(1)].split("\n")
            return ErrorValue(fault.text, len(lines), len(lines[-1]) + 1)
    try:
        condition = condition_of(source)
        if condition.steps(dict.fromkeys(condition.reads, SMALL)) > MAX_STEPS // 4:
            return ErrorValue("it could take too much time or memory, even on small arguments")
    except Unbounded as why:
        return ErrorValue(str(why))
    except RecursionError:
        return ErrorValue("it is nested too deeply")
    return None


class Condition:
    """It is compiled when it is first evaluated, which the dispatcher never does."""

    def __init__(self, source: str) -> None:
        self.source = with_plain_principals(source)
        self.reads_arguments = re.search(r"\bargs\b", source) is not None
        self.reads_annotations = re.search(r"\btool\s*\.\s*annotations\b", source) is not None
        self.reads_groups = re.search(r"\bcaller\s*\.\s*groups\b", source) is not None
        self.evaluated = _PATTERN.sub(rf".{MATCHES_KEPT}(\1)", self.source)

    @cached_property
    def _tree(self) -> Node:
        expression = compiled(self.evaluated)
        return Constant(b"") if isinstance(expression, ErrorValue) else tree_of(expression.serialize())

    @cached_property
    def reads(self) -> frozenset[Variable]:
        return frozenset(node for node in nodes_in(self._tree) if isinstance(node, Variable) and node.name in VARIABLES)

    @cached_property
    def keys(self) -> KeysRead:
        return KeysRead.of(self._tree)

    def steps(self, sizes: Mapping[Variable, Size]) -> int:
        """Raises `Unbounded`."""
        return steps_of(self._tree, {variable: sizes[variable] for variable in self.reads})

    def outcome(self, variables: Mapping[str, Any]) -> Outcome:
        value = evaluate(self.evaluated, given_to(self.reads, variables))
        return value if isinstance(value, bool | ErrorValue) else ErrorValue("its value is neither true nor false")


condition_of = lru_cache(maxsize=4096)(Condition)


def given_to(reads: Iterable[Variable], variables: Mapping[str, Any]) -> dict[str, Any]:
    """CEL converts all that it is given, whether it reads it or not."""
    given, arguments = {}, variables.get("args")
    for name, field in reads:
        if field is None and name in variables:
            given[name] = variables[name]
    if "args" not in given and arguments is not None:
        given["args"] = {field: arguments[field] for _, field in reads if field in arguments}
    return given


class ConditionList:
    """The conditions of one call. As one list they take a quarter of the time that they take one by one."""

    def __init__(self, sources: tuple[str, ...]) -> None:
        self.sources, self.each = sources, [condition_of(source) for source in sources]
        self.as_list = "[" + ",".join(f"({condition.evaluated}\n) ? true : false" for condition in self.each) + "]"
        """It errs unless each is true or false."""
        self._steps: dict[tuple[Size, ...], list[int]] = {}

    @cached_property
    def reads(self) -> tuple[Variable, ...]:
        return tuple({variable for condition in self.each for variable in condition.reads})

    def outcomes(
        self, variables: Mapping[str, Any], obstacles: Sequence[ErrorValue | None] = (), *, budget: int = MAX_STEPS
    ) -> tuple[Outcome, ...]:
        """One with an obstacle is not evaluated, nor one that the earlier ones leave too few steps for."""
        steps = self.steps(variables)
        if self.each and not any(obstacles) and sum(steps) <= budget:
            values = evaluate(self.as_list, given_to(self.reads, variables))
            if isinstance(values, list):
                return tuple(values)
        outcomes: list[Outcome] = []
        for condition, needed, obstacle in zip_longest(self.each, steps, obstacles):
            if obstacle or needed > budget:
                outcomes.append(obstacle or _TOO_COSTLY)
            else:
                outcomes.append(condition.outcome(variables))
                budget -= needed
        return tuple(outcomes)

    def steps(self, variables: Mapping[str, Any]) -> list[int]:
        """The most that each can cost."""
        arguments = variables.get("args") or {}
        sizes = tuple(
            size_of(variables.get(name) if field is None else arguments.get(field)) for name, field in self.reads
        )
        if (steps := self._steps.get(sizes)) is None:
            if len(self._steps) >= _MAX_SIZES:
                self._steps.clear()
            by_variable = dict(zip(self.reads, sizes, strict=True))
            steps = self._steps[sizes] = [_steps_or_too_many(condition, by_variable) for condition in self.each]
        return steps


def _steps_or_too_many(condition: Condition, sizes: Mapping[Variable, Size]) -> int:
    try:
        return condition.steps(sizes)
    except Unbounded:  # only a row that was repaired by hand can hold one
        return MAX_STEPS + 1


conditions_of = lru_cache(maxsize=1024)(ConditionList)
