"""Gathers what the rules need to know of a request or of a question to `can-i`, and has it judged."""

import asyncio
from collections.abc import Awaitable
from typing import ClassVar
from weakref import WeakValueDictionary

from trunkline_common.base import clock
from trunkline_common.model.kinds.rules import Subject
from trunkline_common.model.kinds.servers import Server
from trunkline_common.protocol.endpoint import Endpoint, Request
from trunkline_common.store.catalog import Catalog

from ..arguments import THREAD_ABOVE_BYTES
from ..definitions import ToolDefinitions, annotations_in
from ..step import Attempt
from .batch import Batch
from .judgement import Judgement
from .judging import case_of, judge
from .language import timestamp_of
from .subjects import used_by


class Judge:
    _turns: ClassVar[WeakValueDictionary[str, asyncio.Lock]] = WeakValueDictionary()
    """An account has one of the process's threads at a time, so that others find one free."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._definitions = ToolDefinitions(catalog)
        self._batch = Batch()

    async def of_attempt(self, attempt: Attempt) -> Judgement | None:
        """None unless it is a use of a tool, prompt or resource."""
        policy, subject = self._catalog.policy_of(attempt.server), used_by(attempt)
        if subject is None:
            return None
        async with self._turns.setdefault(attempt.caller.account, asyncio.Lock()):
            facts = timestamp_of(clock.now()), attempt.arguments, attempt.annotations
            return await asyncio.to_thread(judge, policy, attempt.caller, subject, *facts)

    def quickly(self, server: Server, request: Request) -> Awaitable[Judgement | None]:
        """For a use of a tool, prompt or resource. Where it gives None, ask `of_request`."""
        assert request.caller and request.message
        return self._batch.judge(self._catalog.policy_of(server), request.caller, request.message)

    async def of_request(
        self, server: Server, request: Request, inner: Endpoint, subject: Subject | None = None
    ) -> Judgement:
        """`subject` is by default the tool, prompt or resource that the request uses."""
        caller, message = request.caller, request.message
        subject = subject or used_by(message)
        assert caller and message and subject
        case = case_of(self._catalog.policy_of(server), caller, subject)
        if not case.conditional:
            return case.by_names
        annotations = None
        if case.reads_annotations and subject.name:
            annotations = annotations_in(await self._definitions.find(server, request, inner, subject.name))
            now, small = timestamp_of(clock.now()), len(message.raw) <= THREAD_ABOVE_BYTES
            if small and (judgement := case.judge_quickly(now, case.arguments_in(message), annotations)):
                return judgement

        def judge_in_full() -> Judgement:
            arguments = case.arguments_in(message)
            return case.judge(timestamp_of(clock.now()), arguments, annotations)  # it may have waited for its turn

        async with self._turns.setdefault(caller.account, asyncio.Lock()):
            return await asyncio.to_thread(judge_in_full)
