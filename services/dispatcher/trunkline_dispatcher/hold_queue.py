"""Holds calls back from an executor that has missed heartbeats: if it has died, whatever it is sent is lost."""

from collections.abc import Callable

from trunkline_common.base.errors import OVERLOADED, Refusal
from trunkline_common.base.fair_share import FairShare
from trunkline_common.bus.presence import Presence
from trunkline_common.protocol.events import Call

MAX_BYTES = 64 * 2**20
_ENVELOPE_BYTES = 2048


class HoldQueue:
    def __init__(self, presence: Presence, dispatch: Callable[[Call], None]) -> None:
        """A call is given to `dispatch` again once its executor has been heard, or taken for dead."""
        self._presence, self._dispatch = presence, dispatch
        self._waiting: dict[str, list[Call]] = {}
        self._bytes = FairShare(MAX_BYTES)
        self._open = True
        presence.on_heard(self._release)
        presence.on_death(self._release)

    def __len__(self) -> int:
        return sum(map(len, self._waiting.values()))

    def should_hold(self, executor: str) -> bool:
        return self._open and self._presence.is_suspect(executor)

    def hold(self, call: Call, executor: str) -> None:
        """Raises `Refusal` if the queue is full."""
        if not self._bytes.admits(call.caller.account, _size(call)):
            raise Refusal(OVERLOADED, "Too many calls are waiting for an executor that has gone quiet.")
        self._bytes.take(call.caller.account, _size(call))
        self._waiting.setdefault(executor, []).append(call)

    def close(self) -> None:
        """Forward all held calls: their executors may be dead, but keeping them would lose them for certain."""
        self._open = False
        for executor in list(self._waiting):
            self._release(executor)

    def _release(self, executor: str) -> None:
        for call in self._waiting.pop(executor, ()):
            self._bytes.give_back(call.caller.account, _size(call))
            self._dispatch(call)


def _size(call: Call) -> int:
    return len(call.body) + _ENVELOPE_BYTES
