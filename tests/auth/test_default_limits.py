"""The limits on signing in hold with no trusted proxy listed."""

import pytest

from testbed.deployment import Up
from tests.support.people import Person


@pytest.fixture(scope="module")
def plain():
    with Up(env={"TRUNKLINE_SIGNIN_FAILURES": "1"}) as deployment:
        yield deployment


@pytest.mark.parametrize("forwarded", [None, "{claimed}, 192.0.2.1"], ids=["direct", "through an ingress"])
def test_one_client_cannot_try_a_password_on_every_user_nor_shut_others_out(plain, forwarded):
    guesser, statuses = Person(plain, declare=False), []
    for number in range(21):
        guesser.name = f"{number}.{guesser.password}@example.com"
        headers = forwarded and {"x-forwarded-for": forwarded.format(claimed=f"198.51.100.{number}")}
        statuses.append(guesser.try_password(headers=headers).status_code)
    assert statuses == [400] * 20 + [429]
    assert Person(plain).try_password(headers={"x-forwarded-for": "192.0.2.2"}).status_code == 303
