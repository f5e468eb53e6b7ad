"""A call that an `approve` rule covers waits for a second person, and then runs once."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from trunkline_common.base.errors import Failure, Refusal
from trunkline_common.model.kinds.servers import Server
from trunkline_common.model.policy import PlacedRule
from trunkline_common.protocol.audit import Decision
from trunkline_common.protocol.endpoint import Endpoint, Request, Response, Stream
from trunkline_common.service.node import Node
from trunkline_common.store.approvals import Approval, awaited
from trunkline_common.store.catalog import Catalog

from ..approvals import continuations
from ..approvals.answers import Answers, LinkOpeners, without_round
from ..approvals.call import CallToApprove, digest_of, requirement_of
from ..approvals.store import ApprovalStore
from ..approvals.watcher import POLL_SECONDS, Watcher
from ..hold import Hold
from ..rules.judge import Judge
from ..rules.subjects import used_by
from ..step import Attempt, Stage, Step, Verdict

_VERDICTS = {"pending": "held", "rejected": "rejected", "spent": "approved"}


class Approvals(Step):
    name = "approval"
    stages = (Stage.EXECUTOR,)

    def __init__(self, catalog: Catalog) -> None:
        super().__init__(catalog)
        self._judge = Judge(catalog)

    def applies_to(self, server: Server) -> bool:
        return self.catalog.policy_of(server).asks_for_approval

    async def handle(self, server: Server, request: Request, stream: Stream, inner: Endpoint) -> Response:
        if used_by(request.message):
            judgement = await self._judge.quickly(server, request)
            judgement = judgement or await self._judge.of_request(server, request, inner)
            assert request.caller
            judgement.enforce(request.caller)  # the time, which a condition may read, has moved on since the last step
            if judgement.approvals:
                return await self._ask(server, request, stream, inner, judgement.approvals)
        response = await inner.handle(request, stream)
        self._link_openers.note(request, response)
        return response

    async def _ask(
        self, server: Server, request: Request, stream: Stream, inner: Endpoint, rules: tuple[PlacedRule, ...]
    ) -> Response:
        assert request.caller and request.message
        message = without_round(request.message)
        call = await CallToApprove.of(server, request.caller, message, [requirement_of(rule) for rule in rules])
        continuation = continuations.claimed_by(message)
        approval = await self._store.claim(call, self.catalog.policy_of(server), continuation)
        decision = partial(Decision, step=self.name, verdict=_VERDICTS[approval.state], detail=approval.id)
        request.decisions += (decision(level=rule.level.name, rule=rule.number) for rule in rules)
        if approval.state == "spent":
            return await self._run(approval, continuation, replace(request, message=message), stream, inner)
        answers = Answers(approval, self._node.settings.public_url, request)
        if approval.state == "rejected":
            raise answers.rejected()
        raise Hold(
            until=partial(self._watcher.wait, approval.id),
            seconds=0 if answers.user_declined else server.spec.approval_wait,
            otherwise=answers.pending(opens_links=request in self._link_openers),
            notice=answers.progress(),
        )

    async def _run(
        self, approval: Approval, continuation: str | None, request: Request, stream: Stream, inner: Endpoint
    ) -> Response:
        """The call's own answer stands, whatever becomes of the bookkeeping that follows it."""
        assert request.caller
        try:
            response = await inner.handle(request, stream)
        except Failure as failure:
            if failure.outcome == "not_started":
                with suppress(Refusal):
                    await self._store.refund(approval, request.caller, continuation)
            raise
        if following := continuations.offered_by(response):
            with suppress(Refusal):
                await self._store.allow_continuation(approval, request.caller, following)
        return response

    async def explain(self, attempt: Attempt) -> Verdict | None:
        judgement = await self._judge.of_attempt(attempt)
        if not judgement or not judgement.allowed or not judgement.approvals:
            return None
        try:
            digest_of(attempt.arguments)
        except Refusal as refusal:
            return Verdict(False, str(refusal))
        return Verdict(True, f"The call needs approval by {awaited(map(requirement_of, judgement.approvals))}.")

    async def start(self, node: Node) -> None:
        self._node, self._link_openers = node, LinkOpeners()
        self._watcher = Watcher(node.store, self.catalog)
        node.tasks.every(POLL_SECONDS, self._watcher.poll)

    @cached_property
    def _store(self) -> ApprovalStore:
        return ApprovalStore(self._node.store, self._node.settings.require_store_keys(), self._node.name)
