"""The one rule by which callers share a limit, and the gateway's use of it."""

import pytest

from trunkline_common.base.errors import Failure
from trunkline_common.base.fair_share import FairShare
from trunkline_gateway.capacity import Capacity
from trunkline_gateway.settings import GatewaySettings


def take_all(shares, holder):
    while shares.admits(holder):
        shares.take(holder)
    return shares.held[holder]


@pytest.mark.parametrize(("size", "alone"), [(1, 1), (2, 2), (10, 9), (120, 108), (10_000, 9000)])
def test_a_caller_alone_gets_all_but_the_last_tenth(size, alone):
    assert take_all(FairShare(size), "first") == alone


@pytest.mark.parametrize(("size", "callers"), [(120, 8), (10_000, 20)])
def test_it_takes_many_greedy_callers_to_use_up_the_rest(size, callers):
    shares = FairShare(size)
    assert all(take_all(shares, f"caller {number}") for number in range(callers))
    assert shares.used <= size


def test_a_caller_with_more_shrinks_as_it_gives_back_though_it_always_asks_first():
    shares = FairShare(120)
    for _ in range(200):
        take_all(shares, "first")
        take_all(shares, "second")
        shares.give_back("first")
    assert shares.held == {"first": 59, "second": 48}


def test_a_third_caller_gets_the_idlest_places_of_whoever_holds_most_until_it_has_as_many():
    shares = FairShare(120, ["first"] * 108 + ["second"] * 12)
    idle = [("second", number, ("second", number)) for number in range(12)]
    idle += [("first", 500 - number, ("first", 500 - number)) for number in range(108)]
    taken = []
    while unit := shares.to_reclaim("third", (each for each in idle if each[2] not in taken)):
        taken.append(unit)
        shares.give_back(unit[0])
        shares.take("third")
    assert taken == [("first", used) for used in range(393, 393 + 54)]
    assert shares.held == {"first": 54, "second": 12, "third": 54}


@pytest.mark.parametrize(("what", "amount"), [("streams", 1), ("bytes", 10)])
def test_a_few_callers_at_their_own_limits_do_not_fill_a_gateway(what, amount):
    capacity = Capacity(GatewaySettings(max_caller_streams=200, max_requests=1000), max_message=1000)
    for caller in "abcdefgh":
        with pytest.raises(Failure):
            while True:
                capacity.take(caller, what, amount)
    capacity.take("newcomer", what, amount)
