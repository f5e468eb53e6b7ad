"""The running side of one call: it numbers the replies and sends them to whoever is listening now."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from trunkline_common.base.errors import Failure
from trunkline_common.bus.base import INLINE_LIMIT, Bus
from trunkline_common.protocol.events import Address, Call, Reply
from trunkline_common.protocol.message import Message

from .replay import ReplayBuffer


class Run:
    """The `Stream` that an endpoint is given."""

    def __init__(self, call: Call, bus: Bus, mailbox: Address, replay: ReplayBuffer, forget: "Callable[[Run], None]"):
        self.call = call
        self.listener: Call | None = call
        self.detached_at = 0.0
        self.task: asyncio.Task[None] | None = None
        self.timer: asyncio.TimerHandle | None = None
        self.interruption: Failure | None = None
        self.passed_on = False
        """Whether the endpoint has been given the request."""
        self.announced = False
        """Whether anything but a final reply has gone out, so that the client may hold an event id."""
        self.finished = False
        self._bus, self._mailbox, self._replay, self._forget = bus, mailbox, replay, forget
        self.seq = self._seq_at_detach = 0
        self._opened = False
        self._kept: deque[Reply] = deque()
        self._in_order: asyncio.Lock | None = None

    def open(self, session: str | None = None) -> None:
        if not self._opened:
            self._opened = True
            self._emit(Reply(call="", part="opened", session=session))

    async def send(self, message: Message) -> None:
        self._opened = True
        self._in_order = self._in_order or asyncio.Lock()
        async with self._in_order:
            reply = Reply(call="", part="message", body=message.raw)
            if len(reply.body) > INLINE_LIMIT:
                try:
                    await self._bus.offload(reply)
                except Failure as failure:
                    failure.outcome = "unknown"  # the server is already working on the call
                    raise
            if self._bus.congested:
                await self._bus.relief()
            self._emit(reply)

    def accept(self) -> None:
        """Tell the listener who has the call. If it no longer listens, it answers with `Detach`."""
        self.announced = True
        if self.listener:
            self._bus.send(
                self.listener.reply_to, Reply(call=self.listener.id, part="accepted", executor=self._mailbox)
            )

    def finish(self, final: Reply) -> None:
        self._emit(final)
        self.finished = True
        self.call.body = b""
        self.task = self.timer = self.interruption = None
        if self.call.open_ended:
            self._replay.discard(self.call.quota_key, self._kept)
        elif self._kept and self.listener:
            self._replay.presume_delivered(self.call.quota_key, self._kept)
        self._forget_if_spent()

    def interrupt(self, failure: Failure) -> None:
        """Cancel the endpoint's work and end with this error."""
        if self.task and self.interruption is None:
            self.interruption = failure
            if self.passed_on:
                failure.outcome = "unknown"
                self.task.cancel()

    def detach(self) -> None:
        self.listener, self.detached_at, self._seq_at_detach = None, time.monotonic(), self.seq

    @property
    def seq_for_heir(self) -> int:
        """Where a new stream takes over: where the last listener left, unless some of what followed is gone."""
        return self._seq_at_detach if len(self._kept) >= self.seq - self._seq_at_detach else self.seq

    def attach(self, listener: Call, after: int) -> bool:
        """Send what came after reply `after`. False if some of it is gone."""
        missed = [reply for reply in self._kept if reply.seq > after]
        if len(missed) != self.seq - after or (self.finished and not missed):
            return False
        if self.listener:
            self._replay.presume_undelivered(self.listener.id)
        self.listener = listener
        for reply in missed:
            self._bus.send(listener.reply_to, reply.model_copy(update={"call": listener.id}))
        return True

    def _emit(self, reply: Reply) -> None:
        if self.finished:
            return
        self.seq += 1
        reply.seq, reply.executor = self.seq, self._mailbox
        if self.listener:
            reply.call = self.listener.id
            self._bus.send(self.listener.reply_to, reply)
        self.announced = self.announced or reply.part != "final"
        if self.announced and self.call.resumable:
            self._replay.keep(self.call.quota_key, self._kept, reply, self._forget_if_spent)

    def _forget_if_spent(self) -> None:
        if self.finished and not self._kept:
            self._forget(self)
