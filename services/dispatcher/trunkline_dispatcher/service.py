"""The dispatcher service: takes each call once, and either forwards it or refuses it."""

import time
from collections.abc import Awaitable, Callable

from prometheus_client import Counter, Gauge

from trunkline_common.base import clock
from trunkline_common.base.errors import NOT_STARTED_IN_TIME, SERVER_NOT_FOUND, Failure, Refusal
from trunkline_common.calls.deduplicator import Deduplicator
from trunkline_common.calls.outcomes import audit_call
from trunkline_common.model.kinds.servers import ServerSpec
from trunkline_common.protocol.events import Call, Reply
from trunkline_common.service.node import Node, Service
from trunkline_policy.quotas.counter import Quotas
from trunkline_policy.quotas.store import SYNC_SECONDS, QuotaStore
from trunkline_policy.steps.rules import Permits, disabled

from .hold_queue import HoldQueue
from .routing import choose

DISPATCHED = Counter("trunkline_dispatched", "Calls, by the executor they went to or the reason they did not.", ["to"])
WAITING = Gauge("trunkline_dispatcher_waiting", "Calls held back from an executor that has missed heartbeats.")


class Dispatcher(Service):
    def __init__(self, node: Node) -> None:
        self._node = node
        self._deduplicator = Deduplicator()
        self._permits = Permits()
        self._quotas = Quotas()
        self._quota_store = QuotaStore(node.store, self._quotas)
        self._hold_queue = HoldQueue(node.presence, self._dispatch)
        self._leave: Callable[[], Awaitable[None]] | None = None

    async def start(self) -> None:
        await self._quota_store.load()
        self._node.tasks.every(SYNC_SECONDS, self._quota_store.sync)
        self._leave = await self._node.bus.take_calls(self._receive)
        self._node.tasks.every(1, self._leave_or_rejoin)
        self._node.tasks.every(60, self._sweep)
        WAITING.set_function(lambda: len(self._hold_queue))

    async def _leave_or_rejoin(self) -> None:
        """While this instance's catalog is too old to judge calls by, leave them to a peer that is ready."""
        node = self._node
        others = (peer for peer in node.presence.instances(node.name) if peer.instance != node.id)
        stand_aside = not node.catalog.fresh and any(peer.state == "ready" for peer in others)
        if stand_aside and self._leave:
            leave, self._leave = self._leave, None
            await leave()
        elif not stand_aside and not self._leave and node.presence.state == "ready":
            self._leave = await node.bus.take_calls(self._receive)

    async def _sweep(self) -> None:
        self._quotas.sweep(time.monotonic())

    async def stop(self) -> None:
        if self._leave:
            await self._leave()
        self._hold_queue.close()
        await self._quota_store.sync()

    def _receive(self, call: Call) -> None:
        if self._deduplicator.is_duplicate(call):
            return
        if call.revision > self._node.catalog.revision:
            self._node.tasks.spawn(self._dispatch_when_caught_up(call))
        else:
            self._dispatch(call)

    async def _dispatch_when_caught_up(self, call: Call) -> None:
        await self._node.catalog.reach(call.revision)
        self._dispatch(call)

    def _dispatch(self, call: Call) -> None:
        node = self._node
        span = node.tracer.start(f"dispatch {call.method or call.verb}", call.traceparent, "CONSUMER")
        server = node.catalog.by_uid(ServerSpec, call.server)
        try:
            node.catalog.require_callable(call.server)
            if server is None:
                raise Refusal(SERVER_NOT_FOUND, "The server has been deleted.")
            node.catalog.require_fresh()
            if clock.now() > call.start_by:
                raise Refusal(NOT_STARTED_IN_TIME, "The call waited too long for a dispatcher.")
            spec, calls_tool = server.spec, call.method == "tools/call"
            if spec.disabled:
                raise disabled(server)
            if spec.rules and calls_tool:
                self._permits.require(server, call.caller, call.name)
            executor = choose(call, server, node.presence.instances(spec.executor))
            if self._hold_queue.keeps(call, executor.instance):
                span.end()
                return
            if spec.rate_limit and calls_tool:  # last, so that a call which goes nowhere costs nothing
                self._quotas.take(call.quota_key, spec.rate_limit, time.monotonic())
        except Failure as failure:
            node.bus.send(call.reply_to, Reply.of_failure(call, failure))
            if server:  # here, since the client may have left
                audit_call(node.audit, call, server.ref, "refused", failure.reason.name)
            DISPATCHED.labels(failure.reason.name).inc()
            span.end(failure.reason.name)
            return
        call.traceparent = span.traceparent
        node.bus.send(executor, call)
        DISPATCHED.labels(executor.topic).inc()
        span.end()


def build(node: Node) -> Service:
    return Dispatcher(node)
