"""Why a request was refused, in words that never repeat a value: any value may be a secret."""

import logging
from collections.abc import Callable, Iterable
from typing import NamedTuple

from trunkline_common.base.errors import INTERNAL, Failure, Reason, Refusal
from trunkline_common.model.resource import Problem
from trunkline_common.store.catalog import STORE_UNAVAILABLE
from trunkline_common.store.database import UNAVAILABLE

log = logging.getLogger(__name__)

INVALID = Reason("invalid", 422, "The manifest, resource or query is not valid; `problems` lists each fault.")
NOT_FOUND = Reason("resource_not_found", 404, "There is no such resource.")
CONFLICT = Reason("conflict", 409, "The resource already exists, or something still depends on it.")
BODY_TOO_LARGE = Reason("body_too_large", 413, "The request to the management API is over its size limit.")

Path = tuple[str | int, ...]
MAX_PROBLEMS = 50
MAX_DEPTH = 100


class Line(NamedTuple):
    """A place in a manifest. Text that came with no file name has none, and number 0 stands for the whole file."""

    file: str = ""
    number: int = 0


LineOf = Callable[[Path], Line]


class Invalid(Refusal):
    def __init__(self, problems: Iterable[Problem], line_of: LineOf | None = None) -> None:
        self.problems = list(problems)
        found = [(line_of(problem.path) if line_of else Line(), problem) for problem in self.problems]
        shown = sorted(found, key=lambda pair: pair[0])[:MAX_PROBLEMS]
        lines = [_describe(line, problem) for line, problem in shown]
        if len(found) > len(shown):
            lines.append(f"and {len(found) - len(shown)} more")
        details = [
            {"path": list(problem.path), "message": problem.text}
            | ({"file": line.file} if line.file else {})
            | ({"line": line.number} if line.number else {})
            for line, problem in shown
        ]
        super().__init__(INVALID, "\n".join(lines), data={"problems": details})


def as_failure(error: Exception) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, UNAVAILABLE):  # its text would hold the statement's values
        log.warning("the database failed a request: %s", type(error).__name__)
        return Refusal(STORE_UNAVAILABLE, "The database is unavailable.")
    log.error("a request failed", exc_info=error)
    return Refusal(INTERNAL, "The request failed; the logs have the cause under the trace id.")


def _describe(line: Line, problem: Problem) -> str:
    place = ".".join(str(step)[:80] for step in problem.path)
    return ": ".join(part for part in (line.file, line.number and f"line {line.number}", place, problem.text) if part)
