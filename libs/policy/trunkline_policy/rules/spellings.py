"""CEL compares names exactly, while servers and Trunkline's own principals do not. This closes the gap."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from ..arguments import folded
from .syntax import CHOOSING, Call, Constant, Node, Variable, nodes_in

_TEXT = r"""(?P<quote>["'])(?P<text>[^"'\\\n]*)(?P=quote)"""
_IN_GROUPS = re.compile(rf"{_TEXT}(?=\s*in\s+caller\.groups\b)")
_IS_PRINCIPAL = re.compile(rf"(?P<before>\bcaller\.principal\s*[=!]=\s*){_TEXT}")
_ANNOTATION = re.compile(r"""\btool\.annotations[.\[]\??["']?([\w-]+)""")
_HINTS = {hint.lower(): hint for hint in ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")}
_INNER_SEPARATORS = re.compile(r"(?<=[^\W_])[_-](?=[^\W_])")
_ALL_ARGUMENTS = Variable("args")


def with_plain_principals(source: str) -> str:
    """`"Leads" in caller.groups` becomes `"group:leads" in caller.groups`, or a deny would silently miss."""
    source = _IN_GROUPS.sub(lambda found: f'"group:{found["text"].casefold().removeprefix("group:")}"', source)
    return _IS_PRINCIPAL.sub(lambda found: f'{found["before"]}"{found["text"].casefold()}"', source)


def principals_in(source: str) -> list[str]:
    """Those that a condition compares the caller with."""
    plain = with_plain_principals(source)
    return [found["text"] for pattern in (_IN_GROUPS, _IS_PRINCIPAL) for found in pattern.finditer(plain)]


def misspelled_hints(source: str) -> dict[str, str]:
    """How each should be spelled. Python's SDK has `read_only_hint`, but servers send `readOnlyHint`."""
    meant = {name: _HINTS.get(_loose(name), name) for name in _ANNOTATION.findall(source)}
    return {name: hint for name, hint in meant.items() if name != hint}


def _loose(key: str) -> str:
    """Protobuf's and pydantic's parsers take `dryRun` for `dry_run`."""
    key = folded(key)
    return _INNER_SEPARATORS.sub("", key) if "_" in key or "-" in key else key


class KeysRead(NamedTuple):
    """The keys that conditions name, by their loose spelling. `has(args.force)` would not see `Force`."""

    top: dict[str, set[str]]
    nested: dict[str, set[str]]

    @classmethod
    def of(cls, tree: Node) -> Self:
        keys, nodes = cls({}, {}), list(nodes_in(tree))
        for node in nodes:
            match node:
                case Variable("args", str(name)):
                    _add(keys.top, name)
                case Call("@in", (Constant(key), owner)) if key:
                    keys._add_read(owner, key)
                case Call(function, (owner, Constant(key))) if key and function in CHOOSING:
                    keys._add_read(owner, key)
        if nodes.count(_ALL_ARGUMENTS) > sum(map(_only_inspects_arguments, nodes)):
            # `args` may go by another name, as in `[args].all(a, a.force)`, so a nested key may be at the top.
            return cls(keys.nested | keys.top, keys.nested)
        return keys

    def _add_read(self, owner: Node, key: bytes) -> None:
        if not isinstance(owner, Variable) or owner.name == "args":
            _add(self.top if owner == _ALL_ARGUMENTS else self.nested, key.decode(errors="replace"))

    @classmethod
    def of_all(cls, several: Iterable[Self]) -> Self:
        """Keeps only the spellings that they all agree on, so it finds whatever one of them would."""
        keys = cls({}, {})
        for each in several:
            for merged, own in zip(keys, each, strict=True):
                merged.update({loose: merged.get(loose, names) & names for loose, names in own.items()})
        return keys

    def look_alike_in(self, arguments: dict[str, Any]) -> str | None:
        """A key that a server may take for one that is read."""
        top, nested = self
        if top and (key := _misspelled(arguments, top)):
            return key
        waiting = list(arguments.values()) if nested else []
        while waiting:
            value = waiting.pop()
            if isinstance(value, dict):
                if key := _misspelled(value, nested):
                    return key
                waiting += value.values()
            elif isinstance(value, list):
                waiting += value
        return None


def _only_inspects_arguments(node: Node) -> bool:
    """As `"force" in args` and `size(args)` do."""
    return isinstance(node, Call) and node.function in ("@in", "size") and node.operands[-1] == _ALL_ARGUMENTS


def _add(read: dict[str, set[str]], name: str) -> None:
    read.setdefault(_loose(name), set()).add(name)


def _misspelled(keys: Iterable[str], read: dict[str, set[str]]) -> str | None:
    for key in keys:
        if (spellings := read.get(_loose(key))) is not None and key not in spellings:
            return key
    return None
