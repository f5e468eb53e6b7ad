"""The calls that go on after their client has hung up.

No gateway counts these, so without a bound of their own a client that times out and retries would fill an executor.
"""

from trunkline_common.base.errors import Failure, Reason, Refusal
from trunkline_common.protocol.events import Call

TOO_MANY_ABANDONED = Reason("too_many_abandoned", 429, "Too many calls that the caller hung up on are still running.")


class AbandonedCalls:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._by_caller: dict[str, set[str]] = {}

    def add(self, call: Call) -> None:
        self._by_caller.setdefault(call.caller.account, set()).add(call.id)

    def discard(self, call: Call) -> None:
        if calls := self._by_caller.get(call.caller.account):
            calls.discard(call.id)
            if not calls:
                del self._by_caller[call.caller.account]

    def refusal(self, call: Call) -> Failure | None:
        if len(self._by_caller.get(call.caller.account, ())) < self._limit or call.verb != "POST":
            return None
        text = f"The caller hung up on {self._limit} calls that still run. Cancel them, or wait until they end."
        return Refusal(TOO_MANY_ABANDONED, text)
