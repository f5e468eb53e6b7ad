"""The most that a condition can cost for inputs of given sizes. The library has no limit, and cannot be interrupted.

A step is the reading of one byte, which takes about a nanosecond. Making a byte counts as eight, so the limit on steps
also bounds memory.
"""

from collections.abc import Mapping
from typing import NamedTuple

from .language import MATCHES_KEPT, pattern_size
from .syntax import CHOOSING, Call, Constant, Local, Loop, Node, Variable

MAX_STEPS = 2 * 10**9
"""For all the conditions of one call."""
QUICK_STEPS = 2 * 10**6
"""What may be spent on the event loop."""
MAX_NESTED_LOOPS = 4
_MAX_ITERATIONS = 10_000  # the library's own limit, for all the loops of an evaluation
_MAKING, _NODE, _CONVERTING, _CALLING_PYTHON, _COMPILING = 8, 50, 500, 5000, 300
_WIDEST_NUMBER = 1400  # as `format` writes it, at the greatest precision

_PASSING = frozenset({"[]", "_?_:_", "dyn", "or", "orValue", "value", "first", "last", "optional.of"})
_LOGICAL = frozenset({"_&&_", "_||_", "!_", "hasValue", "type"})
_READING = frozenset(
    {"_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "@in", "size", "startsWith", "endsWith", "int", "uint", "double"}
)
_SEARCHING = frozenset({"contains", "indexOf", "lastIndexOf"})


class Unbounded(Exception):
    """Says what in a condition has no cost that can be told beforehand."""


class Size(NamedTuple):
    values: int
    """At any depth, itself included."""
    text: int
    """The bytes of its strings and keys."""
    longest: int = 1
    """The items of its longest list or map."""

    @property
    def weight(self) -> int:
        return 32 * self.values + self.text


SMALL = Size(16, 1024, 16)
_SHORT_TEXT = SMALL.text // 4  # characters, of up to four bytes each
_NOTHING, _SCALAR = Size(0, 0, 0), Size(1, 0)
Sizes = Mapping[Variable | Local, Size]


def size_of(value: object) -> Size:
    """Rounded up to powers of two, so that few sizes occur and their costs can be remembered."""
    if isinstance(value, str) and len(value) <= _SHORT_TEXT:
        return SMALL
    values, text, longest, waiting = 0, 0, 0, [value]
    while waiting:
        value, values = waiting.pop(), values + 1
        if isinstance(value, str):
            text += len(value) if value.isascii() else len(value.encode(errors="replace"))
        elif isinstance(value, (dict, list)):
            waiting += (*value, *value.values()) if isinstance(value, dict) else value
            longest = max(longest, len(value))
    if values <= SMALL.values and text <= SMALL.text:
        return SMALL
    return Size(*(1 << (each - 1).bit_length() for each in map(max, (values, text, longest), SMALL)))


def steps_of(tree: Node, sizes: Sizes) -> int:
    """`sizes` has each variable that the tree reads. Raises `Unbounded`."""
    steps, result = _estimate(tree, sizes, 0)
    return steps + _MAKING * result.weight + sum(_CONVERTING * size.values + size.text for size in sizes.values())


def _total(*sizes: Size) -> Size:
    return Size(*map(sum, zip(_NOTHING, *sizes, strict=True)))


def _estimate(node: Node, sizes: Sizes, depth: int) -> tuple[int, Size]:
    """The steps that it takes, and the size of its value."""
    if isinstance(node, Constant):
        return _NODE, Size(1, len(node.text))
    if isinstance(node, Variable | Local):
        return _NODE, sizes.get(node, _SCALAR)  # the name of a type has no size
    if isinstance(node, Loop):
        return _loop(node, sizes, depth)
    operands = [_estimate(each, sizes, depth) for each in node.operands]
    steps, result = _call(node, [size for _, size in operands])
    return _NODE + steps + sum(steps for steps, _ in operands), result


def _loop(loop: Loop, sizes: Sizes, depth: int) -> tuple[int, Size]:
    """The items' sizes add up to that of the whole, so at worst one of them has it all and the others are empty."""
    if depth == MAX_NESTED_LOOPS:
        raise Unbounded(f"it nests more than {MAX_NESTED_LOOPS} macros such as all or map")
    (ranging, whole), (starting, start) = _estimate(loop.over, sizes, depth), _estimate(loop.start, sizes, depth)
    item, accumulator, count = Local(loop.item), Local(loop.accumulator), min(whole.values, _MAX_ITERATIONS)
    (least, small), (most, large) = (
        _estimate(loop.step, {**sizes, item: size, accumulator: _NOTHING}, depth + 1)
        for size in (Size(0, 0, whole.longest), whole)
    )
    if loop.start == Call("[]", ()):  # `map` and `filter` copy their list at each item, and keep all the copies
        least += _MAKING * 16 * min(count, whole.longest)
    gathered = _total(start, large, Size(count * small.values, count * small.text, whole.longest))
    ending, result = _estimate(loop.result, {**sizes, accumulator: gathered}, depth)
    return ranging + starting + count * least + most + ending, result


def _call(call: Call, operands: list[Size]) -> tuple[int, Size]:
    function, given = call.function, _total(*operands)
    first, second, third, *_ = (*operands, _NOTHING, _NOTHING, _NOTHING)
    if function in CHOOSING:
        return second.weight, first
    if function in _PASSING:
        return 0, _total(given, _SCALAR)
    if function in _LOGICAL:
        return 0, _SCALAR
    if function in _READING:
        return given.weight, _SCALAR
    searching = given.weight + first.text * second.text // 32
    if function in _SEARCHING:
        return searching, _SCALAR
    if function == "within":
        return _CALLING_PYTHON + 100 * given.text, _SCALAR
    if function in ("matches", MATCHES_KEPT):
        if not isinstance(pattern := call.operands[1], Constant):
            raise Unbounded("the pattern of matches must be written out as one string")
        return _CALLING_PYTHON + pattern_size(pattern.text.decode()) * (_COMPILING + first.text), _SCALAR
    made = {
        "replace": Size(1, first.text + (first.text + 1) * third.text),
        "split": Size(first.text + 2, first.text, first.text + 1),
        "join": Size(1, first.text + first.values * second.text),
        "format": Size(1, first.text + 4 * second.text + _WIDEST_NUMBER * second.values),
        "strings.quote": Size(1, 2 * first.text + 2),
        "_+_": given,
    }.get(function, _total(given, Size(1, 32)))
    return (searching if function in ("replace", "split") else given.weight) + _MAKING * made.weight, made
