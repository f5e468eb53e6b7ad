"""The calls and streams that outlast a moment, and so must end when their caller's access does."""

from collections.abc import Callable

from trunkline_common.base.errors import Failure
from trunkline_common.identity.tokens import TokenExpired
from trunkline_common.service.node import Node
from trunkline_common.store.catalog import Edit

from .admission import Admission
from .concerns import Subject, subjects_of_edit, subjects_of_visit
from .context import Visit

End = Callable[[Failure | None], None]
"""Ends a call with an error or, given None, ends an open-ended stream so that its client reconnects."""


class Held:
    def __init__(self, node: Node, admission: Admission) -> None:
        self._node = node
        self._admission = admission
        self._visits: dict[Visit, tuple[End, bool]] = {}
        self._subjects: dict[Visit, set[Subject]] = {}  # filled at a change, which most calls never meet
        self._closing = False

    def start(self) -> None:
        self._node.catalog.watch_edits(self._check_concerned)
        self._node.tasks.every(5, self._check_streams)

    def add(self, visit: Visit, end: End, *, open_ended: bool) -> None:
        if visit not in self._visits:
            self._visits[visit] = (end, open_ended)
            self._check(visit)

    def discard(self, visit: Visit) -> None:
        self._visits.pop(visit, None)
        self._subjects.pop(visit, None)

    def close_streams(self) -> None:
        self._closing = True
        for visit in list(self._visits):
            self._check(visit)

    def _check_concerned(self, edits: list[Edit]) -> None:
        changed = {subject for edit in edits for subject in subjects_of_edit(self._node.catalog, edit)}
        for visit in list(self._visits) if changed else ():
            if visit not in self._subjects:
                self._subjects[visit] = subjects_of_visit(visit)
            if not changed.isdisjoint(self._subjects[visit]):
                self._check(visit)

    async def _check_streams(self) -> None:
        for visit in [visit for visit, (_, open_ended) in self._visits.items() if open_ended]:
            self._check(visit)

    def _check(self, visit: Visit) -> None:
        end, open_ended = self._visits[visit]
        try:
            self._admission.server_for(self._node.verifier.recheck(visit.token), visit.address)
        except TokenExpired:
            if open_ended:  # a call that began in time may finish
                end(None)
        except Failure as failure:
            failure.outcome = "unknown"
            end(failure)
        else:
            if open_ended and (self._closing or not self._node.catalog.fresh):
                end(None)
