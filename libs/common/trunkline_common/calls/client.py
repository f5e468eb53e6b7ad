"""Places calls on the bus and hands each its replies. Every call placed here ends with a final reply."""

import os

from ..base import clock
from ..base.errors import OVERLOADED, SERVER_NOT_FOUND, Failure, Reason, Refusal
from ..base.ids import new_id
from ..bus.base import BUS_UNAVAILABLE, INLINE_LIMIT
from ..model.kinds.servers import ServerSpec
from ..model.resource import Resource
from ..protocol.caller import Caller
from ..protocol.endpoint import Verb
from ..protocol.events import Address, Call, Detach, Event, Reply, Resume
from ..protocol.message import Message
from ..protocol.revisions import VERSION_HEADER, is_modern
from ..service.node import Node
from .outcomes import audit_call, outcome_of
from .pending import Exchange
from .reply_budget import SLOW_READER, Room
from .streams import RENEW_EVERY

EXECUTOR_LOST = Reason("executor_lost", 502, "The instance that was running the call died.")
CLOCK_SKEW = Reason("clock_skew", 503, "The clock of the instance that took the call is far from the others'.")
_MAX_NAME = 2048
_BACKLOG_SHARE = 2**20  # what any stream may have waiting, even when the budget for all of them is used up


class Switchboard:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._exchanges: dict[str, Exchange] = {}
        self._lagging: set[Exchange] = set()
        self._room = Room(node.settings.max_message)

    async def start(self) -> None:
        node = self._node
        name = f"{node.id}/{os.urandom(2).hex()}"
        self._set_address(await node.bus.open_mailbox("replies", name, self._receive, self._set_address))
        node.presence.on_death(self._fail_calls_of)
        node.presence.on_silence(self._fail_unheard_calls)

    def _set_address(self, address: Address) -> None:
        self._address = address

    def new_call(
        self,
        server: Resource[ServerSpec],
        caller: Caller,
        verb: Verb,
        message: Message | None,
        headers: dict[str, str],
        traceparent: str,
        session: str | None = None,
        resumable: bool = False,
    ) -> Call:
        """The caller has passed `access.require_call`. `session` is one that a reply carried."""
        holder, _, session = session.partition(" ") if session else (None, None, None)
        is_request = message is not None and message.is_request
        name = message.name if message else None
        modern, now = is_modern(headers.get(VERSION_HEADER)), clock.now()
        return Call(
            id=new_id(),
            server=server.uid,
            caller=caller,
            verb=verb,
            method=message.method if message else None,
            name=name[:_MAX_NAME].encode(errors="replace").decode() if name else name,
            request_id=message.id.decode() if is_request and message and message.id else None,
            headers=headers,
            session=session,
            holder=holder,
            follow_up=message is not None and (not is_request or (modern and "requestState" in message.params)),
            resumable=resumable and not modern,
            reply_to=self._address,
            revision=self._node.catalog.revision,
            created=now,
            start_by=now + self._node.settings.start_timeout,
            traceparent=traceparent,
            body=message.raw if message else b"",
        )

    async def place(self, call: Call, server: Resource[ServerSpec]) -> Exchange:
        """Publish the call, or raise if it cannot be. The exchange must be given back to `release`."""
        bus = self._node.bus
        self._require_bus()
        if len(call.body) > INLINE_LIMIT:
            await bus.stow(call)
        bus.submit(call)
        # A GET may take over a stream that has already begun to number its replies.
        return self._open(call, server, None if call.verb == "GET" else 0)

    def resume(
        self, listener: Call, server: Resource[ServerSpec], executor: Address, call_id: str, seq: int
    ) -> Exchange:
        """Get the replies that an earlier call had after `seq`, as replies to `listener`."""
        self._require_bus()
        exchange = self._open(listener, server, seq)
        if self._node.presence.alive(executor.instance):
            self._node.bus.send(executor, Resume(call=call_id, seq=seq, listener=listener))
            exchange.executor = executor
        else:
            exchange.put(Reply.of_failure(listener, _executor_lost()))
        return exchange

    def _require_bus(self) -> None:
        if not self._node.presence.connected:
            raise Refusal(BUS_UNAVAILABLE, "Kafka is unreachable.")
        if self._node.bus.fault():
            raise Refusal(BUS_UNAVAILABLE, "This instance cannot use Kafka. Its /readyz says why.")
        if fault := clock.fault():  # it might accept an expired token
            raise Refusal(CLOCK_SKEW, f"This instance takes no calls, because {fault}.")
        if self._node.bus.congested:
            raise Refusal(OVERLOADED, "Kafka is not keeping up.")

    def _open(self, call: Call, server: Resource[ServerSpec], seq: int | None) -> Exchange:
        limit = 3 * RENEW_EVERY if call.open_ended else server.spec.limits.call or self._node.settings.call_timeout
        exchange = self._exchanges[call.id] = Exchange(call, server.ref, limit, seq)
        return exchange

    async def next(self, exchange: Exchange, patience: float) -> Reply | None:
        """The next reply with its body at hand, or None if none comes in `patience` seconds."""
        self._put_down(exchange)
        try:
            reply = await exchange.next(patience)
            if reply and (size := reply.stowed.size if reply.stowed else len(reply.body)) > INLINE_LIMIT:
                await self._room.take(exchange.call.caller.account, size)
                exchange.in_hand = size
                reply.body = await self._node.bus.fetch(reply)
        except Failure as failure:
            failure.outcome = "unknown"
            exchange.ended = False
            exchange.drop_backlog()
            self.fail(exchange, failure)
            return await exchange.next(0)
        return reply

    def _put_down(self, exchange: Exchange) -> None:
        if exchange.in_hand:
            self._room.give_back(exchange.call.caller.account, exchange.in_hand)
            exchange.in_hand = 0

    def fail(self, exchange: Exchange, failure: Failure, *, cancel: bool = True) -> None:
        """End the wait with an error, and tell the executor."""
        if exchange.ended:
            return
        if exchange.executor:
            self._node.bus.send(exchange.executor, Detach(call=exchange.call.id, cancel=cancel))
        final = Reply.of_failure(exchange.call, failure)
        if exchange.executor is None or failure.reason is EXECUTOR_LOST:
            audit_call(self._node.audit, exchange.call, exchange.server, outcome_of(final), final.reason)
        exchange.put(final)

    def end(self, exchange: Exchange, body: bytes = b"") -> None:
        """End the wait without an error, as when the client has gone. A resumable call goes on."""
        if exchange.executor and (exchange.backlog or not exchange.ended):
            self._node.bus.send(exchange.executor, Detach(call=exchange.call.id))
        if not exchange.ended:
            exchange.put(Reply(call=exchange.call.id, part="final", body=body))

    def release(self, exchange: Exchange) -> None:
        self.end(exchange)
        self._put_down(exchange)
        self._lagging.discard(exchange)
        del self._exchanges[exchange.call.id]

    def _receive(self, reply: Event) -> None:
        if not isinstance(reply, Reply):
            return
        exchange = self._exchanges.get(reply.call)
        if exchange is None or exchange.ended:
            if reply.executor and reply.part != "final":  # it had not yet named itself when the client left
                self._node.bus.send(reply.executor, Detach(call=reply.call))
        elif not exchange.in_sequence(reply):
            pass
        elif reply.part == "superseded":
            self.end(exchange)
        elif reply.part != "message" or exchange.backlog <= _BACKLOG_SHARE or self._make_room(exchange):
            if reply.reason == SERVER_NOT_FOUND.name:  # nobody else knows its name any more
                audit_call(self._node.audit, exchange.call, exchange.server, outcome_of(reply), reply.reason)
            elif reply.executor and reply.part != "final":
                self._node.presence.expect(reply.executor.instance)
            if reply.session and reply.executor:
                reply = reply.model_copy(update={"session": f"{reply.executor.instance} {reply.session}"})
            exchange.put(reply)

    def _make_room(self, exchange: Exchange) -> bool:
        """Give up on whoever is furthest behind, if too much is waiting. False if that is this exchange."""
        self._lagging.add(exchange)
        max_message = self._node.settings.max_message
        if exchange.backlog > 2 * max_message:
            slowest = exchange
        elif sum(other.backlog for other in self._lagging) > 8 * max_message:
            slowest = max(self._lagging, key=lambda other: other.backlog)
        else:
            return True
        slowest.drop_backlog()
        slowest.ended = False  # a final reply that was waiting has gone with the rest
        self.fail(slowest, Failure(SLOW_READER, "The client read too slowly."), cancel=False)
        return slowest is not exchange

    def _fail_calls_of(self, instance: str) -> None:
        for exchange in self._exchanges.values():
            if exchange.executor and exchange.executor.instance == instance:
                self.fail(exchange, _executor_lost())

    def _fail_unheard_calls(self) -> None:
        """These were placed before the outage was noticed, and would otherwise wait out their start deadline."""
        for exchange in self._exchanges.values():
            if exchange.executor is None:
                self.fail(exchange, Failure(BUS_UNAVAILABLE, "Kafka became unreachable. The call may run."))


def _executor_lost() -> Failure:
    return Failure(EXECUTOR_LOST, "The instance that had the call died. The call may have run.")
