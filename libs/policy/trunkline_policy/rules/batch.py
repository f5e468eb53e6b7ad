"""Judges the calls that arrive together in one go.

Between the rest of each call's work, the same code takes twice as long, because it has left the CPU's cache.
"""

import asyncio

from msgspec import Struct

from trunkline_common.base import clock
from trunkline_common.model.policy import Policy
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.message import Message

from ..arguments import THREAD_ABOVE_BYTES
from .judgement import Judgement
from .judging import case_of
from .language import timestamp_of
from .subjects import used_by


class _Call(Struct):
    policy: Policy
    caller: Caller
    message: Message
    judgement: asyncio.Future[Judgement | None]


class Batch:
    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._loop: asyncio.AbstractEventLoop
        """Asked for once in each batch, since that takes a system call."""

    def judge(self, policy: Policy, caller: Caller, message: Message) -> asyncio.Future[Judgement | None]:
        """For a use of a tool, prompt or resource. None if it is large, unlike earlier ones, or needs annotations."""
        if not self._calls:
            self._loop = asyncio.get_running_loop()
            self._loop.call_soon(self._judge_all)
        self._calls.append(call := _Call(policy, caller, message, self._loop.create_future()))
        return call.judgement

    def _judge_all(self) -> None:
        calls, self._calls = self._calls, []
        try:
            ready = []
            for call in calls:
                if len(call.message.raw) <= THREAD_ABOVE_BYTES and (subject := used_by(call.message)):
                    case = case_of(call.policy, call.caller, subject)
                    if not case.reads_annotations:
                        ready.append((call.judgement, case, case.arguments_in(call.message)))
            now = timestamp_of(clock.now())
            for judgement, case, arguments in ready:
                if not judgement.cancelled():
                    judgement.set_result(case.judge_quickly(now, arguments))
        finally:  # after a fault too, which then fails only the call that causes it
            for call in calls:
                if not call.judgement.done():
                    call.judgement.set_result(None)
