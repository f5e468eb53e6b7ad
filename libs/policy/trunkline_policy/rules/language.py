"""CEL, with the variables and functions that a condition has. The library loads at the first use."""

import posixpath
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from trunkline_common.base.patterns import compile_pattern

if TYPE_CHECKING:
    from cel_expr_python import cel  # type: ignore[import-untyped]

_TEXTS = ("tool.name", "server.name", "server.folder", "caller.principal", "caller.client")
VARIABLES = (*_TEXTS, "args", "tool.annotations", "caller.groups", "now")
"""Each field is a variable of its own, so that a misspelled one does not compile."""
MATCHES_KEPT = "matchesKept"
"""Like CEL's own `matches`, which compiles its pattern anew at each call."""
_COMPILE_ERROR = re.compile(r"<input>:(\d+):(\d+): (.*)")
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$| \(in container ''\)")


class ErrorValue(NamedTuple):
    """What CEL gives for an expression that errs. The text may repeat an argument, so only the caller is shown it."""

    text: str
    line: int = 1
    column: int = 1


def timestamp_of(seconds: float) -> datetime:
    """The value of `now`. It has whole seconds, so that the calls of one second share what is found for it."""
    return datetime.fromtimestamp(int(seconds), UTC)


def within(path: str, root: str) -> bool:
    """Whether an absolute path stays under `root`. Where servers would disagree, it errs and so refuses."""
    if not root.startswith("/"):
        raise ValueError("the root of within must be an absolute path")
    inside = _resolved(root)
    readings = {path, path.replace("\\", "/"), path.strip().strip("\"'")}
    answers = {each.startswith("/") and _resolved(each).startswith(inside) for each in readings}
    if len(answers) > 1:
        raise ValueError("where the path leads depends on how a server reads its backslashes, spaces or quotes")
    return answers.pop()


def _resolved(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/")).rstrip("/") + "/"


_pattern = lru_cache(maxsize=256)(compile_pattern)


def pattern_size(pattern: str) -> int:
    """At worst, a search takes this many steps for each byte. One that does not compile searches nothing."""
    try:
        return int(_pattern(pattern).programsize)
    except ValueError:
        return 0


def _matches(text: str, pattern: str) -> bool:
    try:
        return _pattern(pattern).search(text.encode()) is not None
    except ValueError as error:
        raise ValueError(f"the pattern {error}") from None


@cache
def _environment() -> "cel.Env":
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_optional, ext_strings

    text, members = cel.Type.STRING, cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
    variables = dict.fromkeys(_TEXTS, text) | {"args": members, "tool.annotations": members}
    variables |= {"caller.groups": cel.Type.List(text), "now": cel.Type.TIMESTAMP}
    functions = [
        cel.FunctionDecl(name, [cel.Overload(name, cel.Type.BOOL, [text, text], is_member, function)])
        for name, is_member, function in (("within", False, within), (MATCHES_KEPT, True, _matches))
    ]
    extensions = [ext_strings.ExtStrings(), ext_optional.ExtOptional()]
    return cel.NewEnv(variables=variables, extensions=extensions, functions=functions)


@lru_cache(maxsize=4096)
def compiled(source: str) -> "cel.Expression | ErrorValue":
    try:
        return _environment().compile(source)
    except RuntimeError as error:
        if found := _COMPILE_ERROR.search(str(error)):
            return ErrorValue(_plain(found[3]), int(found[1]), int(found[2]))
        return ErrorValue(_plain(str(error)))


def evaluate(source: str, variables: Mapping[str, Any]) -> object:
    """The expression's value, or an `ErrorValue`."""
    return value_of(compiled(source), variables)


def value_of(expression: "cel.Expression | ErrorValue", variables: Mapping[str, Any]) -> object:
    if isinstance(expression, ErrorValue):
        return expression
    try:
        result = expression.eval(None, variables)
        value = result.plain_value()
    except (RuntimeError, TypeError, ValueError) as error:  # as when it passes the budget of 10,000 iterations
        return ErrorValue(_plain(str(error)))
    # The value of an error is its text.
    return ErrorValue(_plain(value)) if isinstance(value, str) and result.type().name() == "ERROR" else value


def _plain(text: str) -> str:
    return _STATUS.sub("", text[:200].partition("\n")[0]).rstrip(".")
