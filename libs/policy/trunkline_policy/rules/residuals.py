"""Partial evaluation: a condition that reads only names, and arguments that a call lacks, need not be asked again.

It runs on the event loop, so it takes only a call like one that was judged in full and proved cheap.
"""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

from .conditions import Condition, ConditionList, Outcome, conditions_of, given_to
from .cost import MAX_STEPS, QUICK_STEPS, Size, size_of
from .judgement import Judgement
from .language import compiled, value_of
from .spellings import KeysRead

Annotations = dict[str, Any] | None
"""None if the tool is not known."""
Shape = tuple[Size | None, ...]
"""About how large each input is that the conditions read. None for one that the call lacks."""
_MAX_REMEMBERED = 4096
"""For all cases together, since callers choose the shapes, and a residual may hold tens of KB of compiled CEL."""
_VARYING = ("now", "args", "tool.annotations")


class Evaluation(NamedTuple):
    conditions: ConditionList
    variables: Mapping[str, Any]
    outcomes: Sequence[Outcome]
    obstructed: bool
    """Whether some condition could not be asked."""


class Residuals:
    """What is left of one case's conditions for each shape of call, and the judgements that their values led to."""

    _by_shape: ClassVar[OrderedDict[object, list["_Residual"]]] = OrderedDict()
    _judgements: ClassVar[OrderedDict[object, Judgement]] = OrderedDict()

    def __init__(self, conditions: Sequence[Condition]) -> None:
        reads = {variable for condition in conditions for variable in condition.reads}
        self._fields = [field for _, field in reads if field is not None]
        self._reads_all_arguments = ("args", None) in reads
        self._reads_annotations = any(condition.reads_annotations for condition in conditions)
        self._keys = KeysRead.of_all(condition.keys for condition in conditions)

    def judgement(self, now: datetime, arguments: dict[str, Any], annotations: Annotations) -> Judgement | None:
        """None if the call must be judged in full."""
        shape = self._shape(arguments, annotations)
        if (residuals := self._by_shape.get((self, shape))) is None or self._keys.look_alike_in(arguments) is not None:
            return None
        values: list[object] = []
        for residual in residuals:
            if not isinstance(own := residual.values(now, arguments, annotations), list):
                return None
            values += own
        return self._judgements.get((self, shape, *values))

    def learn(self, evaluations: Sequence[Evaluation], judgement: Judgement) -> None:
        """From a call that was judged in full. Later calls may differ from it only in `_VARYING`."""
        arguments, annotations = evaluations[0].variables["args"], evaluations[0].variables["tool.annotations"]
        residuals, values, steps = [], [], 0
        for conditions, variables, outcomes, _ in evaluations:
            costs = conditions.steps(variables)
            if sum(costs) > MAX_STEPS:  # some were not evaluated, which a residual would not know
                return
            for left in _left_open(conditions, arguments):
                steps += sum(costs[index] for index in left)
                values += [outcomes[index] for index in left]
                if steps > QUICK_STEPS or not all(isinstance(each, bool) for each in values):
                    return
                sources = tuple(conditions.sources[index] for index in left)
                residuals.append(_Residual(conditions_of(sources), variables))
        shape = self._shape(arguments, annotations)
        self._by_shape[self, shape], self._judgements[self, shape, *values] = residuals, judgement
        for remembered in (self._by_shape, self._judgements):
            if len(remembered) > _MAX_REMEMBERED:
                remembered.popitem(last=False)

    def _shape(self, arguments: dict[str, Any], annotations: Annotations) -> Shape:
        shape = [size_of(arguments[field]) if field in arguments else None for field in self._fields]
        if self._reads_all_arguments:
            shape.append(size_of(arguments))
        if self._reads_annotations:
            shape.append(None if annotations is None else size_of(annotations))
        return tuple(shape)


class _Residual:
    """Conditions that calls of one shape leave open, compiled as one list."""

    def __init__(self, left: ConditionList, variables: Mapping[str, Any]) -> None:
        self._expression = compiled(left.as_list)
        given = given_to(left.reads, variables)
        self._names = {name: value for name, value in given.items() if name not in _VARYING}
        self._fields = None if ("args", None) in left.reads else set(given["args"])
        """The arguments that it reads, which each call of this shape has. None if it reads `args` whole."""
        self._reads_now, self._reads_annotations = "now" in given, "tool.annotations" in given
        self._reads_the_call = self._reads_annotations or self._fields is None or bool(self._fields)
        self._last: tuple[datetime | None, object] = (None, None)

    def values(self, now: datetime, arguments: dict[str, Any], annotations: Annotations) -> object:
        if not self._reads_the_call:
            if (last := self._last)[0] != now:
                last = self._last = now, value_of(self._expression, self._names | {"args": {}, "now": now})
            return last[1]
        given = self._names.copy()  # CEL converts all that it is given, so it gets only what it reads
        if self._fields is None or len(self._fields) == len(arguments):
            given["args"] = arguments
        else:
            given["args"] = {field: arguments[field] for field in self._fields}
        if self._reads_now:
            given["now"] = now
        if self._reads_annotations:
            given["tool.annotations"] = annotations
        return value_of(self._expression, given)


def _left_open(conditions: ConditionList, arguments: Mapping[str, Any]) -> list[list[int]]:
    """By index: those that each call must ask, and those that only read the time, which is the same for a second."""
    by_call, by_time = [], []
    for index, condition in enumerate(conditions.each):
        read = {name for name, field in condition.reads if field is None or field in arguments}.intersection(_VARYING)
        if read == {"now"}:
            by_time.append(index)
        elif read:
            by_call.append(index)
    return [each for each in (by_call, by_time) if each]
