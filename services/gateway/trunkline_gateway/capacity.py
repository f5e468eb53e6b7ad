"""Limits the calls, streams and bytes in flight on a gateway, for each caller and for all together."""

from typing import Literal

from prometheus_client import Gauge

from trunkline_common.base.errors import OVERLOADED, Reason, Refusal
from trunkline_common.base.fair_share import FairShare

from .settings import GatewaySettings

TOO_MANY = Reason("too_many_requests", 429, "The caller has too many calls, streams or large messages in flight.")
IN_FLIGHT = Gauge("trunkline_gateway_in_flight", "Calls and open streams that a gateway holds.")

Budget = Literal["calls", "streams", "follow-ups", "bytes"]


class Capacity:
    def __init__(self, settings: GatewaySettings, max_message: int) -> None:
        self._caller_limits: dict[Budget, int] = {
            "calls": settings.max_caller_calls,
            "streams": settings.max_caller_streams,
            "follow-ups": settings.max_caller_calls,  # so that a caller at the call limit can still answer and cancel
            "bytes": 8 * max_message,
        }
        requests = FairShare(settings.max_requests)
        self._shares = dict.fromkeys(self._caller_limits, requests) | {"bytes": FairShare(32 * max_message)}
        IN_FLIGHT.set_function(lambda: requests.used)

    def take(self, account: str, budget: Budget, amount: int = 1) -> None:
        """Each budget is counted apart, so a caller with many streams can still call."""
        shares, holder, limit = self._shares[budget], f"{budget} {account}", self._caller_limits[budget]
        if shares.held[holder] + amount > limit:
            raise Refusal(TOO_MANY, f"The caller has the limit of {limit} {budget} in flight on this gateway.")
        if not shares.admits(holder, amount):
            raise Refusal(OVERLOADED, "The gateway is nearly full, and this caller has its share.")
        shares.take(holder, amount)

    def give_back(self, account: str, budget: Budget, amount: int = 1) -> None:
        self._shares[budget].give_back(f"{budget} {account}", amount)
