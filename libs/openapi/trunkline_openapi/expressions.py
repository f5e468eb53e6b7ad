"""Arazzo's runtime expressions and simple conditions. They only look values up and compare them."""

import json
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from .documents import BadDocument
from .operations import as_text

Variables = dict[str, Any]
"""What expressions can refer to: `inputs`, `steps`, and after a request `statusCode` and `response`."""
_Evaluator = Callable[[Variables], Any]

_NAME = r"[\w-]+"
_EXPRESSION = re.compile(
    rf"\$(statusCode|response\.header\.{_NAME}"
    rf"|(?:response\.body|inputs\.{_NAME}|steps\.{_NAME}\.outputs\.{_NAME})(?:\.{_NAME}|\[\d{{1,9}}\])*)(?:#(/.*)?)?"
)
_ROOTS = r"\$(?:url|method|statusCode|request|response|inputs|outputs|steps|workflows|sourceDescriptions|components)\b"
_EMBEDDED = re.compile(rf"\{{({_ROOTS}[^{{}}]*)\}}")
_TOKEN = re.compile(r"\$[^\s=!<>&|()]+|'(?:[^']|'')*'|\"[^\"]*\"|&&|\|\||[=!<>]=|-?[\w.]+|\S")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,30})(\.\d+)?")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MAX_TOKENS = 200


class Expression(NamedTuple):
    path: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Expression":
        match = _EXPRESSION.fullmatch(text.strip())
        if match is None:
            raise BadDocument(f"the expression {text[:200]} is not supported")
        dotted = match[1].lower() if match[1].startswith("response.header.") else match[1]
        pointer = [unquote(step).replace("~1", "/").replace("~0", "~") for step in (match[2] or "").split("/")[1:]]
        return cls((*re.findall(_NAME, dotted), *pointer))

    def __call__(self, variables: Variables) -> Any:
        """None if there is nothing there."""
        value: Any = variables
        for step in self.path:
            if isinstance(value, list) and re.fullmatch(r"[0-9]{1,9}", step) and int(step) < len(value):
                value = value[int(step)]
            else:
                value = value.get(step) if isinstance(value, dict) else None
        return value


def is_expression(text: str) -> bool:
    return bool(re.match(_ROOTS, text))


def expressions_in(value: Any) -> Iterator[Expression]:
    if isinstance(value, str):
        yield from map(Expression.parse, [value] if is_expression(value) else _EMBEDDED.findall(value))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from expressions_in(item)


def fill(value: Any, variables: Variables, literal: Callable[[str], str] = str) -> Any:
    """`value` with its expressions evaluated. `literal` sees the author's text only, never what was looked up."""
    if isinstance(value, dict):
        filled = {key: fill(item, variables, literal) for key, item in value.items()}
        return {key: item for key, item in filled.items() if item is not None or value[key] is None}
    if isinstance(value, list):
        return [fill(item, variables, literal) for item in value]
    if not isinstance(value, str):
        return value
    if is_expression(value):
        return Expression.parse(value)(variables)
    parts = _EMBEDDED.split(value)
    found = [Expression.parse(text)(variables) for text in parts[1::2]]
    parts[::2], parts[1::2] = map(literal, parts[::2]), ["" if item is None else as_text(item) for item in found]
    return "".join(parts)


class Condition:
    def __init__(self, text: str) -> None:
        self.text = text
        self.expressions: list[Expression] = []
        self._tokens = _TOKEN.findall(text)[::-1]
        if len(self._tokens) > _MAX_TOKENS:
            raise BadDocument(f"a condition has over {_MAX_TOKENS} parts")
        self._test = self._or()
        if self._tokens:
            raise self._unexpected(self._tokens[-1])

    def holds(self, variables: Variables) -> bool:
        return bool(self._test(variables))

    def _unexpected(self, token: str) -> BadDocument:
        return BadDocument(f"the condition {self.text[:200]} cannot be read at {token[:40] or 'its end'}")

    def _take(self, *tokens: str) -> str | None:
        return str(self._tokens.pop()) if self._tokens and self._tokens[-1] in tokens else None

    def _or(self) -> _Evaluator:
        tests = [self._and()]
        while self._take("||"):
            tests.append(self._and())
        return tests[0] if len(tests) == 1 else lambda variables: any(test(variables) for test in tests)

    def _and(self) -> _Evaluator:
        tests = [self._comparison()]
        while self._take("&&"):
            tests.append(self._comparison())
        return tests[0] if len(tests) == 1 else lambda variables: all(test(variables) for test in tests)

    def _comparison(self) -> _Evaluator:
        left = self._operand()
        if (sign := self._take("==", "!=", *_ORDERINGS)) is None:
            return left
        right = self._operand()
        return lambda variables: _compare(sign, left(variables), right(variables))

    def _operand(self) -> _Evaluator:
        token = self._tokens.pop() if self._tokens else ""
        if token == "!":
            negated = self._operand()
            return lambda variables: not negated(variables)
        if token == "(":
            inner = self._or()
            if not self._take(")"):
                raise self._unexpected("")
            return inner
        if token.startswith("$"):
            self.expressions.append(Expression.parse(token))
            return self.expressions[-1].__call__
        if len(token) > 1 and token[0] in "'\"":
            return lambda _: token[1:-1].replace("''", "'")
        if token in ("true", "false", "null") or _NUMBER.fullmatch(token):
            return lambda _: json.loads(token)
        raise self._unexpected(token)


def _compare(sign: str, left: Any, right: Any) -> bool:
    """Text compares without regard to case, as Arazzo says, and as a number with a number."""
    numeric = any(type(side) in (int, float) for side in (left, right))
    left, right = (
        (json.loads(side) if numeric and _NUMBER.fullmatch(side) else side.casefold()) if type(side) is str else side
        for side in (left, right)
    )
    if sign in ("==", "!="):
        return (left == right and (type(left) is bool) == (type(right) is bool)) == (sign == "==")
    types = {type(left), type(right)}
    return (types <= {int, float} or types == {str}) and bool(_ORDERINGS[sign](left, right))
