"""What every executor does: take calls from its mailbox, run each at most once on an endpoint, and end each."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from prometheus_client import Counter, Gauge

from trunkline_common.base import clock, logs
from trunkline_common.base.errors import (
    CANCELLED,
    DRAINING,
    INTERNAL,
    NOT_STARTED_IN_TIME,
    OVERLOADED,
    SERVER_NOT_FOUND,
    SESSION_NOT_FOUND,
    Failure,
    Reason,
    Refusal,
)
from trunkline_common.base.fair_share import FairShare
from trunkline_common.base.tracing import Span
from trunkline_common.base.units import format_duration
from trunkline_common.bus.base import INLINE_LIMIT
from trunkline_common.calls.deduplicator import Deduplicator
from trunkline_common.calls.outcomes import CallOutcome, audit_call, outcome_of
from trunkline_common.calls.streams import RENEW_EVERY, closing_message
from trunkline_common.model.kinds.servers import Server, ServerSpec
from trunkline_common.protocol import rawjson
from trunkline_common.protocol.endpoint import Endpoint, Request
from trunkline_common.protocol.events import Address, Call, Cancel, Detach, Event, Reply, Resume
from trunkline_common.protocol.message import Message
from trunkline_common.service.node import Node
from trunkline_common.store.catalog import BOOKKEEPING
from trunkline_policy.steps.pins import Governor, concerns
from trunkline_policy.steps.rules import disabled

from .abandoned import Abandoned
from .execution import Run
from .replay import ReplayBuffer

log = logging.getLogger(__name__)

CALL_TIMEOUT = Reason("call_timeout", 504, "The call passed its `call` limit.")
GATEWAY_LOST = Reason("gateway_lost", 502, "The gateway that held the call stalled, and was taken for dead.")
STREAM_EXPIRED = Reason("stream_expired", 410, "The replies after that event id are no longer kept.")
CALLS = Counter("trunkline_executor_calls", "Calls that an executor ended.", ["service", "outcome"])
RUNNING = Gauge("trunkline_executor_running", "Calls and open streams that an executor holds.", ["service"])

_ACCEPT_AFTER = 0.25
_LINGER = 10.0  # how long a GET stream, or a stopping executor, waits for a client that lost its connection

Resolve = Callable[[Server], Endpoint]


class Executor:
    def __init__(self, node: Node, resolve: Resolve) -> None:
        """`resolve` is asked at every call, and may raise `Failure`."""
        self._node = node
        self._resolve = resolve
        self._deduplicator = Deduplicator()
        self._governor = Governor(node)
        self._replay = ReplayBuffer(node.settings.resume_window, node.settings.resume_buffer)
        self._runs: dict[str, Run] = {}  # by call id; finished ones stay while their replies are kept
        self._running: set[Run] = set()
        self._by_listener: dict[str, Run] = {}
        self._by_session: dict[tuple[str, str | None], set[Run]] = {}
        self._awaited: dict[Run, float] = {}  # finished with nobody listening
        self._shares = FairShare(node.settings.max_executor_calls)
        self._abandoned = Abandoned(max(1, node.settings.max_executor_calls // 10))

    @property
    def full(self) -> bool:
        return len(self._running) >= self._node.settings.max_executor_calls

    async def start(self) -> None:
        node = self._node
        self._set_mailbox(await node.bus.open_mailbox(node.name, node.id, self._receive, self._set_mailbox))
        also_full = node.presence.is_full
        node.presence.is_full = lambda: self.full or also_full()
        node.presence.on_death(self._detach_from)
        node.catalog.watch(self._governor.follow_catalog, ignoring=BOOKKEEPING)
        node.catalog.watch(self._end_calls_of_disabled, ignoring=BOOKKEEPING)
        node.tasks.every(1, self._sweep)
        RUNNING.labels(node.name).set_function(lambda: len(self._running))

    def _set_mailbox(self, address: Address) -> None:
        self._mailbox = self._node.presence.mailbox = address

    async def drain(self) -> None:
        """End open-ended streams, finish calls, and give clients that lost their gateway a moment to come back."""
        while self._running or self._awaited:
            for run in self._running:
                if run.call.open_ended:
                    run.interrupt(Refusal(DRAINING, "The stream's executor is stopping."))
            await asyncio.sleep(0.1)

    async def stop(self) -> None:
        tasks = [run.task for run in self._running if run.task]
        for run in self._running:
            run.interrupt(Refusal(DRAINING, "The executor stopped before the call ended."))
        if tasks:
            await asyncio.wait(tasks, timeout=2)

    def _receive(self, event: Event) -> None:
        if isinstance(event, Call):
            if event.id not in self._runs and not self._deduplicator.is_duplicate(event) and not self._adopt(event):
                self._begin(event)
        elif isinstance(event, Detach):
            if run := self._by_listener.get(event.call):
                self._detach(run, cancel=event.cancel)
            self._replay.presume_undelivered(event.call)
        elif isinstance(event, Resume):
            self._resume(event)
        elif isinstance(event, Cancel):
            self._cancel(event)

    def _begin(self, call: Call) -> None:
        run = Run(call, self._node.bus, self._mailbox, self._replay, self._forget)
        if not call.follow_up and not self._shares.admits(call.caller.account):
            text = "The executor has no room for this caller (TRUNKLINE_MAX_EXECUTOR_CALLS)."
            run.interruption = Refusal(OVERLOADED, text)
        elif not call.follow_up:
            run.interruption = self._abandoned.refusal(call)
        self._runs[call.id] = self._by_listener[call.id] = run
        self._running.add(run)
        self._shares.take(call.caller.account)
        self._by_session.setdefault((call.owner, call.session), set()).add(run)
        run.task = asyncio.create_task(self._execute(run))
        run.timer = asyncio.get_running_loop().call_later(_ACCEPT_AFTER, self._accept, run)

    def _accept(self, run: Run) -> None:
        run.accept()
        if run.listener:  # it may have died, and been forgotten, while the call was on its way
            self._node.presence.expect(run.listener.reply_to.instance.partition("/")[0])
        later = asyncio.get_running_loop().call_later
        if run.call.open_ended:
            run.timer = later(RENEW_EVERY, self._accept, run)
            return
        server = self._node.catalog.by_uid(ServerSpec, run.call.server)
        limit = (server and server.spec.limits.call) or self._node.settings.call_timeout
        overdue = Refusal(CALL_TIMEOUT, f"The server did not answer within the call limit of {format_duration(limit)}.")
        run.timer = later(max(0.0, limit - _ACCEPT_AFTER), run.interrupt, overdue)

    async def _execute(self, run: Run) -> None:
        node, call = self._node, run.call
        span = node.tracer.start(f"execute {call.method or call.verb}", call.traceparent, "CLIENT")
        logs.trace_id.set(span.trace_id)
        server: Server | None = None
        final: Reply | None = None
        outcome: CallOutcome = "failed"
        try:
            try:
                if call.revision > node.catalog.revision:
                    await node.catalog.reach(call.revision)
                server = node.catalog.by_uid(ServerSpec, call.server)
                answer = await self._call_endpoint(run, server, span)
            except Failure as failure:
                answer = Reply.of_failure(call, failure)
            except asyncio.CancelledError:
                answer = self._interrupted(run)
            run.task = None  # nothing can interrupt it from here on
            outcome_if_sent = outcome_of(answer)
            if len(answer.body) > INLINE_LIMIT:
                await node.bus.offload(answer)
            final, outcome = answer, outcome_if_sent
        except Failure as failure:
            failure.outcome = "unknown"
            final = Reply.of_failure(call, failure)
        except Exception:
            log.exception("a call failed unexpectedly")
        finally:
            final = final or Reply.of_failure(call, Failure(INTERNAL, "The executor failed."))
            self._finish(run, final)
            CALLS.labels(node.name, outcome).inc()
            if server:
                audit_call(node.audit, call, server.ref, outcome, final.reason)
            span.end(final.reason)

    async def _call_endpoint(self, run: Run, server: Server | None, span: Span) -> Reply:
        call = run.call
        self._node.catalog.require_fresh()
        self._node.catalog.require_callable(call.server)
        if server is None:
            raise Refusal(SERVER_NOT_FOUND, "The server has been deleted.")
        if server.spec.disabled:
            raise disabled(server)
        body = await self._node.bus.fetch(call) if call.stowed else call.body
        message = Message(body) if body else None
        if message and span.traceparent != call.traceparent and "traceparent" in message.meta:
            message = message.with_meta({"traceparent": span.traceparent})
        endpoint = self._resolve(server)
        if run.interruption:
            raise run.interruption
        if clock.now() > call.start_by:
            raise Refusal(NOT_STARTED_IN_TIME, "The call waited too long to start.")
        headers = call.headers | {"traceparent": span.traceparent}
        moved = call.holder is not None and call.holder != self._node.id
        run.passed_on = True
        request = Request(call.verb, message, call.owner, headers, call.session, moved, call.caller)
        if concerns(server.spec, call):
            response = await self._governor.handle(server, endpoint, request, run)
        else:
            response = await endpoint.handle(request, run)
        if message and call.method == "notifications/cancelled":
            self._pass_cancel(call, message)
        if call.verb == "DELETE" and call.session and response.status < 300:  # a server may leave its streams open
            deletion = Cancel(owner=call.owner, session=call.session)
            self._cancel(deletion)
            self._tell_peers(deletion)
        body = response.message.raw if response.message else b""
        return Reply(call=call.id, part="final", status=response.status, session=response.session, body=body)

    def _interrupted(self, run: Run) -> Reply:
        call = run.call
        failure = run.interruption or Failure(DRAINING, "The executor stopped before the call ended.")
        if call.open_ended and run.announced:  # these have no other way to end, so it is no failure
            return Reply(call=call.id, part="final", body=closing_message(call))
        return Reply.of_failure(call, failure)

    def _finish(self, run: Run, final: Reply) -> None:
        call = run.call
        if run.timer:
            run.timer.cancel()
        self._running.discard(run)
        self._shares.give_back(call.caller.account)
        siblings = self._by_session[call.owner, call.session]
        siblings.discard(run)
        if not siblings:
            del self._by_session[call.owner, call.session]
        if run.listener:
            self._by_listener.pop(run.listener.id, None)
        elif call.resumable and not call.open_ended:
            self._awaited[run] = time.monotonic()
            self._abandoned.discard(call)
        run.finish(final)

    def _forget(self, run: Run) -> None:
        self._runs.pop(run.call.id, None)

    def _detach(self, run: Run, *, cancel: bool = False) -> None:
        if run.listener:
            self._by_listener.pop(run.listener.id, None)
        run.detach()
        if cancel or not run.call.resumable:
            run.interrupt(Refusal(CANCELLED, "The client went away."))
        elif not run.call.open_ended:
            self._abandoned.add(run.call)

    def _detach_from(self, instance: str) -> None:
        self._replay.presume_all_undelivered()
        for run in self._running:
            if (listener := run.listener) and listener.reply_to.instance.startswith(f"{instance}/"):
                self._detach(run)
                # If it has only stalled, it must not wait for replies that will no longer be sent.
                lost = Failure(GATEWAY_LOST, "The gateway stalled and lost the call. The call may have run.")
                self._turn_away(listener, lost, run.seq)

    def _turn_away(self, listener: Call, failure: Failure, after: int) -> None:
        final = Reply.of_failure(listener, failure)
        final.seq, final.executor = after + 1, self._mailbox
        self._node.bus.send(listener.reply_to, final)

    def _end_calls_of_disabled(self) -> None:
        for run in self._running:
            if (server := self._node.catalog.by_uid(ServerSpec, run.call.server)) and server.spec.disabled:
                run.interrupt(disabled(server))

    def _attach(self, run: Run, listener: Call, after: int) -> bool:
        previous = run.listener
        if not run.attach(listener, after):
            return False
        self._awaited.pop(run, None)
        self._abandoned.discard(run.call)
        if not run.finished:
            if previous:
                self._by_listener.pop(previous.id, None)
                self._node.bus.send(previous.reply_to, Reply(call=previous.id, part="superseded"))
            self._by_listener[listener.id] = run
        return True

    def _resume(self, resume: Resume) -> None:
        run, listener = self._runs.get(resume.call), resume.listener
        if run and run.call.owner == listener.owner and self._attach(run, listener, resume.seq):
            self._node.bus.send(listener.reply_to, Reply(call=listener.id, part="accepted", executor=self._mailbox))
        else:
            expired = Failure(STREAM_EXPIRED, "The stream's replies are no longer kept.")
            self._turn_away(listener, expired, resume.seq)

    def _adopt(self, call: Call) -> bool:
        """Give a new GET its session's abandoned stream, since a server may refuse to open a second one."""
        if call.verb != "GET":
            return False
        for run in self._by_session.get((call.owner, call.session), ()):
            if run.call.verb == "GET" and run.listener is None and run.interruption is None and run.announced:
                seq = run.seq_for_heir
                self._node.bus.send(call.reply_to, Reply(call=call.id, part="opened", seq=seq, executor=self._mailbox))
                del self._runs[run.call.id]
                run.call, self._runs[call.id] = call, run
                return self._attach(run, call, seq)
        return False

    def _pass_cancel(self, call: Call, notification: Message) -> None:
        if "requestId" not in notification.params or call.session is None:
            return
        request_id = bytes(notification.params["requestId"])[:1024].decode(errors="replace")
        cancel = Cancel(owner=call.owner, session=call.session, request_id=request_id)
        if not self._cancel(cancel):
            self._tell_peers(cancel)

    def _tell_peers(self, cancel: Cancel) -> None:
        for peer in self._node.presence.instances(self._node.name):
            if peer.mailbox and peer.instance != self._node.id:
                self._node.bus.send(peer.mailbox, cancel)

    def _cancel(self, cancel: Cancel) -> bool:
        found = False
        with suppress(ValueError):
            target = cancel.request_id and rawjson.value(cancel.request_id.encode())
            for run in self._by_session.get((cancel.owner, cancel.session), ()):
                if cancel.request_id is None:
                    if run.call.verb == "GET":
                        run.interrupt(Refusal(SESSION_NOT_FOUND, "The session has ended."))
                elif run.call.request_id and rawjson.value(run.call.request_id.encode()) == target:
                    run.interrupt(Refusal(CANCELLED, "The client cancelled the request."))
                    found = True
        return found

    async def _sweep(self) -> None:
        self._replay.expire()
        self._governor.pinning.sweep()
        long_ago = time.monotonic() - _LINGER
        self._awaited = {run: at for run, at in self._awaited.items() if at > long_ago}
        for run in self._running:
            if run.listener is None and run.call.open_ended and run.detached_at < long_ago:
                run.interrupt(Refusal(CANCELLED, "The client went away."))
