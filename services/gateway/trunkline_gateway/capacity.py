"""Bounds what one caller, and all callers together, can have a gateway hold."""

from typing import Literal

from prometheus_client import Gauge

from trunkline_common.errors import OVERLOADED, Reason, Refusal

from .settings import GatewaySettings

TOO_MANY = Reason("too_many_requests", 429, "The caller has too many calls, streams or large messages in flight.")
IN_FLIGHT = Gauge("trunkline_gateway_in_flight", "Calls and open streams that a gateway holds.")

Holding = Literal["calls", "streams", "follow-ups", "bytes"]


class Capacity:
    def __init__(self, settings: GatewaySettings, max_message: int) -> None:
        self._own_limits: dict[Holding, int] = {
            "calls": settings.max_caller_calls,
            "streams": settings.max_caller_streams,
            "follow-ups": settings.max_caller_calls,  # apart, so that a caller at the limit can still answer and cancel
            "bytes": 8 * max_message,
        }
        self._limits = {False: settings.max_requests, True: 32 * max_message}
        self._held: dict[tuple[str, Holding], int] = {}
        self._totals = {False: 0, True: 0}  # requests, and bytes
        IN_FLIGHT.set_function(lambda: self._totals[False])

    def take(self, caller: str, what: Holding, amount: int = 1) -> None:
        held, limit = self._held.get((caller, what), 0) + amount, self._own_limits[what]
        if held > limit:
            raise Refusal(TOO_MANY, f"The caller has the limit of {limit} {what} in flight on this gateway.")
        in_bytes = what == "bytes"
        if self._totals[in_bytes] + amount > self._limits[in_bytes]:
            raise Refusal(OVERLOADED, "The gateway holds as much as it can.")
        self._held[caller, what] = held
        self._totals[in_bytes] += amount

    def give_back(self, caller: str, what: Holding, amount: int = 1) -> None:
        self._totals[what == "bytes"] -= amount
        self._held[caller, what] -= amount
        if not self._held[caller, what]:
            del self._held[caller, what]
