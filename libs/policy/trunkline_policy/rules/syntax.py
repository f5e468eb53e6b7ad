"""A compiled condition as a tree.

The library gives it only as a serialized `cel.expr.CheckedExpr`, and has no Python class for that. So it is read by the
numbers that its fields have in CEL's `checked.proto` and `syntax.proto`.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

_SELECT = "_._"
CHOOSING = frozenset({_SELECT, "_?._", "_[_]", "_[?_]"})
"""The operators that take one member of a map or list."""


class Constant(NamedTuple):
    text: bytes
    """Empty unless it is a string or bytes."""


class Variable(NamedTuple):
    name: str
    field: str | None = None
    """Of `args`, unless that is used whole."""


class Local(NamedTuple):
    """A macro's own variable."""

    name: str


class Call(NamedTuple):
    """Also an operator, a selection, or a list or map that is written out."""

    function: str
    operands: tuple["Node", ...]


class Loop(NamedTuple):
    """What every macro expands to."""

    over: "Node"
    item: str
    accumulator: str
    start: "Node"
    step: "Node"
    result: "Node"


Node = Constant | Variable | Local | Call | Loop


def tree_of(serialized: bytes) -> Node:
    checked = _fields(serialized)[2][0]  # inside a `google.protobuf.Any`
    return _node(_fields(checked)[4][0], frozenset())


def nodes_in(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Call | Loop):
        for part in node.operands if isinstance(node, Call) else (node.over, node.start, node.step, node.result):
            yield from nodes_in(part)


def _fields(message: bytes) -> defaultdict[int, list[Any]]:
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.unknown_fields import UnknownFieldSet

    fields = defaultdict(list)
    for field in cast("Any", UnknownFieldSet(Empty.FromString(message))):
        fields[field.field_number].append(field.data)
    return fields


def _node(expression: bytes, bound: frozenset[str]) -> Node:
    ((kind, (content,)),) = (each for each in _fields(expression).items() if each[0] != 2)  # 2 is its id
    fields = _fields(content)

    def text(number: int) -> str:
        return b"".join(fields[number]).decode()

    def nodes(parts: list[bytes], *more: str) -> tuple[Node, ...]:
        return tuple([_node(part, bound.union(more)) for part in parts])

    match kind:
        case 3:
            return Constant(b"".join(fields[6] + fields[7]))
        case 4:
            return Local(text(1)) if text(1) in bound else Variable(text(1).removeprefix("."))
        case 5:
            return _call(_SELECT, (*nodes(fields[1]), Constant(text(2).encode())))
        case 6:
            return _call(text(2), nodes(fields[1] + fields[3]))
        case 7:
            return Call("[]", nodes(fields[1]))
        case 8:
            return Call("{}", nodes([part for entry in map(_fields, fields[2]) for part in entry[3] + entry[4]]))
    item, accumulator = text(1), text(3)
    over, start = nodes(fields[2] + fields[4])
    (step,), (result,) = nodes(fields[6], item, accumulator), nodes(fields[7], accumulator)
    return Loop(over, item, accumulator, start, step, result)


def _call(function: str, operands: tuple[Node, ...]) -> Node:
    match operands:
        case Variable("args", None), Constant(field) if function in CHOOSING:
            return Variable("args", field.decode(errors="replace"))
    return Call(function, operands)
