"""`rules test`: judges past calls by the rules that a manifest would leave, with the code that judges real calls."""

import asyncio
import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from trunkline_common.calls.outcomes import EXECUTOR_LOST
from trunkline_common.identity.tokens import groups_of
from trunkline_common.model.index import Index
from trunkline_common.model.kinds.rules import Subject
from trunkline_common.model.kinds.servers import ServerSpec
from trunkline_common.model.kinds.virtual import VirtualServer
from trunkline_common.model.policy import Policy
from trunkline_common.model.resource import Scope
from trunkline_common.protocol.caller import Caller
from trunkline_common.store import captures
from trunkline_common.store.audit_events import MAX_TEXT
from trunkline_common.store.audit_tables import from_micros
from trunkline_policy.rules.judgement import TOOL_DENIED, Judgement
from trunkline_policy.rules.judging import Case, case_of, judge
from trunkline_policy.rules.language import timestamp_of
from trunkline_policy.rules.residuals import Annotations
from trunkline_policy.rules.subjects import USES, named
from trunkline_policy.step import Attempt

from ..actor import Actor
from ..audit.legible import Event
from ..identity.credentials import find_holder
from .annotations import known_annotations

Effect = Literal["allow", "approve", "deny"]
Obstacle = Literal[
    "refused_otherwise",
    "decision_lost",
    "server_gone",
    "caller_gone",
    "name_cut",
    "annotations_unknown",
    "arguments_not_captured",
    "arguments_cut",
    "arguments_redacted",
]
_LONGEST_CHARACTER = 4


class Replayed(NamedTuple):
    was: Effect
    judgement: Judgement

    @property
    def would(self) -> Effect:
        return "deny" if not self.judgement.allowed else "approve" if self.judgement.approvals else "allow"


class _Call(NamedTuple):
    was: Effect
    policy: Policy
    caller: Caller
    subject: Subject
    time: datetime
    case: Case
    annotations: Annotations = None

    @property
    def needs_arguments(self) -> bool:
        return self.case.reads_arguments and self.case.by_names.allowed and self.subject.kind != "resource"


class Replayer:
    def __init__(self, actor: Actor, tree: Index) -> None:
        """`tree` is the catalog as the manifest would leave it."""
        self._actor, self._tree = actor, tree
        self._callers: dict[tuple[str | None, ...], Caller | None] = {}
        self._annotations: dict[tuple[str | None, ...], Annotations] = {}

    async def replay(self, events: Sequence[Event]) -> list[Replayed | Obstacle]:
        actor, calls = self._actor, [await self._call_of(event) for event in events]
        ids = [
            event.id
            for event, call in zip(events, calls, strict=True)
            if isinstance(call, _Call) and call.needs_arguments
        ]
        kept = await captures.read(actor.store, actor.keys, actor.caller.org, ids) if ids else {}

        def judge_all() -> list[Replayed | Obstacle]:
            pairs = zip(events, calls, strict=True)
            return [_judged(call, kept.get(event.id)) if isinstance(call, _Call) else call for event, call in pairs]

        return await asyncio.to_thread(judge_all)

    async def _call_of(self, event: Event) -> _Call | Obstacle:
        server = self._tree.get(ServerSpec, Scope(event.org, event.tenant, event.folder), event.target)
        was = _recorded_effect(event, is_virtual=server is not None and isinstance(server.spec, VirtualServer))
        if was is None:
            return "refused_otherwise" if event.outcome == "refused" else "decision_lost"
        if server is None:
            return "server_gone"
        if (caller := self._caller(event.principal, event.started_by, event.client_id)) is None:
            return "caller_gone"
        policy, subject = self._tree.policy_of(server), named(USES[event.action], event.name)
        is_withheld = subject.kind == "resource" and event.name is None
        if policy.rules and (is_withheld or len((event.name or "").encode()) > MAX_TEXT - _LONGEST_CHARACTER):
            return "name_cut"
        began = from_micros(event.time) - timedelta(milliseconds=event.duration_ms or 0)
        call = _Call(was, policy, caller, subject, timestamp_of(began.timestamp()), case_of(policy, caller, subject))
        if not (call.case.reads_annotations and call.case.by_names.allowed):
            return call
        if (key := (server.uid, caller.uid, event.name)) not in self._annotations:
            today = self._actor.catalog.by_uid(ServerSpec, server.uid)
            attempt = today and Attempt(today, caller, event.action, event.name)
            self._annotations[key] = await known_annotations(self._actor, attempt) if attempt else None
        annotations = self._annotations[key]
        return "annotations_unknown" if annotations is None else call._replace(annotations=annotations)

    def _caller(self, principal: str, started_by: str | None, client_id: str | None) -> Caller | None:
        """An event has no groups, so the caller is in those that the manifest would leave them in."""
        if (key := (principal, started_by, client_id)) not in self._callers:
            org, (kind, _, name) = self._actor.caller.org, principal.partition(":")
            common: dict[str, Any] = {"org": org, "principal": principal, "client_id": client_id}
            caller = None
            if kind == "job":
                starter = self._caller(started_by, None, None) if started_by else None
                if starter or not started_by:
                    caller = Caller(uid=principal, scheme="robot", starter=starter, **common)
            elif holder := find_holder(self._tree, org, kind, name):
                caller = Caller(uid=holder.uid, scheme="identity", groups=groups_of(self._tree, holder), **common)
            self._callers[key] = caller
        return self._callers[key]


def _recorded_effect(event: Event, is_virtual: bool) -> Effect | None:
    """None if the event does not tell what the rules decided."""
    decisions = json.loads(event.decisions or "[]")
    verdicts = {each["verdict"] for each in decisions if each["step"] == "rules" and each.get("mode") != "log"}
    # The first release recorded only the reason. At a virtual server that may be the member's, which has its own event.
    if verdicts & {"deny", "error"} or (event.reason == TOOL_DENIED.name and not is_virtual):
        return "deny"
    if "approve" in verdicts:
        return "approve"
    return None if event.outcome == "refused" or event.reason == EXECUTOR_LOST.name else "allow"


def _judged(call: _Call, capture: captures.Capture | None) -> Replayed | Obstacle:
    if not call.case.by_names.allowed:
        return Replayed(call.was, call.case.by_names)
    arguments = b"{}"
    if call.needs_arguments:
        part = capture.arguments if capture else None
        if part is None:
            return "arguments_not_captured"
        if part.text is None or part.redacted:
            return "arguments_redacted"
        if part.cut:
            return "arguments_cut"
        arguments = part.text
    return Replayed(call.was, judge(call.policy, call.caller, call.subject, call.time, arguments, call.annotations))
