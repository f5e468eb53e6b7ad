"""Judges the whole message by the rules of every level, conditions included, and records what they decide."""

import asyncio

from trunkline_common.model.kinds.servers import Server
from trunkline_common.protocol.endpoint import Endpoint, Request, Response, Stream
from trunkline_common.protocol.message import Message
from trunkline_common.store.catalog import Catalog

from ..rules.judge import Judge
from ..rules.judging import case_of
from ..rules.subjects import COMPLETE, USES, subjects_of, used_by
from ..step import Attempt, Stage, Step, Verdict


class Conditions(Step):
    name = "conditions"
    stages = (Stage.EXECUTOR,)

    def __init__(self, catalog: Catalog) -> None:
        super().__init__(catalog)
        self._judge = Judge(catalog)

    def applies_to(self, server: Server) -> bool:
        return bool(self.catalog.policy_of(server).rules)

    async def handle(self, server: Server, request: Request, stream: Stream, inner: Endpoint) -> Response:
        caller, message = request.caller, request.message
        assert caller
        if message and message.method in USES:
            judgement = await self._judge.quickly(server, request)
            judgement = judgement or await self._judge.of_request(server, request, inner)
            request.decisions += judgement.decisions
            judgement.enforce(caller)
        elif message:
            await self._check_others(server, request, message, inner)
        return await inner.handle(request, stream)

    async def _check_others(self, server: Server, request: Request, message: Message, inner: Endpoint) -> None:
        """A subscription is judged as a read. A completion comes before its arguments, so it is judged like a list."""
        for subject in subjects_of(message):
            assert request.caller
            if message.method == COMPLETE:
                judgement = case_of(self.catalog.policy_of(server), request.caller, subject).at_best()
            else:
                judgement = await self._judge.of_request(server, request, inner, subject)
            request.decisions += (each for each in judgement.decisions if each.verdict != "approve")
            judgement.enforce(request.caller)
            await asyncio.sleep(0)  # there may be a thousand

    async def explain(self, attempt: Attempt) -> Verdict | None:
        subject = used_by(attempt)
        case = subject and case_of(self.catalog.policy_of(attempt.server), attempt.caller, subject)
        judgement = case and case.conditional and case.by_names.allowed and await self._judge.of_attempt(attempt)
        return Verdict(judgement.allowed, judgement.in_words()) if judgement else None
