"""Tracks slow calls and open streams, to end them when their caller loses access."""

from collections.abc import Callable

from trunkline_common.base.errors import Failure
from trunkline_common.base.tasks import Tasks
from trunkline_common.identity.tokens import TokenExpired
from trunkline_common.identity.verifier import Verifier
from trunkline_common.store.catalog import Catalog, Edit

from .authorizer import Authorizer
from .context import RequestContext
from .subjects import Subject, subjects_of_edit, subjects_of_request

_STREAM_CHECK_SECONDS = 5
End = Callable[[Failure | None], None]
"""Ends a call with an error or, given None, ends an open-ended stream so that its client reconnects."""


class OpenCalls:
    def __init__(self, catalog: Catalog, verifier: Verifier, authorizer: Authorizer) -> None:
        self._catalog, self._verifier, self._authorizer = catalog, verifier, authorizer
        self._contexts: dict[RequestContext, tuple[End, bool]] = {}
        self._subjects: dict[RequestContext, set[Subject]] = {}  # filled lazily: most calls end before any edit
        self._closing = False

    def start(self, tasks: Tasks) -> None:
        self._catalog.watch_edits(self._check_affected)
        tasks.every(_STREAM_CHECK_SECONDS, self._check_streams)

    def add(self, context: RequestContext, end: End, *, open_ended: bool) -> None:
        if context not in self._contexts:
            self._contexts[context] = (end, open_ended)
            self._check(context)

    def discard(self, context: RequestContext) -> None:
        self._contexts.pop(context, None)
        self._subjects.pop(context, None)

    def close_streams(self) -> None:
        self._closing = True
        for context in list(self._contexts):
            self._check(context)

    def _check_affected(self, edits: list[Edit]) -> None:
        changed = {subject for edit in edits for subject in subjects_of_edit(self._catalog, edit)}
        for context in list(self._contexts) if changed else ():
            if context not in self._subjects:
                self._subjects[context] = subjects_of_request(context)
            if not changed.isdisjoint(self._subjects[context]):
                self._check(context)

    async def _check_streams(self) -> None:
        for context in [context for context, (_, open_ended) in self._contexts.items() if open_ended]:
            self._check(context)

    def _check(self, context: RequestContext) -> None:
        end, open_ended = self._contexts[context]
        try:
            self._authorizer.server_for(self._verifier.recheck(context.token), context.address)
        except TokenExpired:
            if open_ended:  # a call that began in time may finish
                end(None)
        except Failure as failure:
            failure.outcome = "unknown"
            end(failure)
        else:
            if open_ended and (self._closing or not self._catalog.fresh):
                end(None)
