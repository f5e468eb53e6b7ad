"""When and where a runtime dials. Its pauses are recorded instead of taken."""

import asyncio
import contextlib
import os
import time

import jwt
import pytest

from trunkline_runtime.tunnel.dialer import Dialer
from trunkline_runtime.tunnel.link import SocketClosed
from trunkline_runtime.tunnel.sockets import proxy_for


class Enough(BaseException):
    pass


async def pauses_of(work, count):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)
        if len(pauses) == count:
            raise Enough

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Enough):
        patch.setattr(asyncio, "sleep", sleep)
        await work
    return pauses


def dialer(token):
    return Dialer("http://platform.test", "runtime", {}, None, token)


async def test_pauses_grow_to_fifteen_seconds_and_differ_between_runtimes():
    def unreachable(renew):
        raise ConnectionError

    one, two = [await pauses_of(dialer(unreachable).run(), 12) for _ in range(2)]
    assert one[0] <= 0.5 and one[:5] == sorted(one[:5])
    assert all(7.5 <= pause <= 15 for pause in one[5:])
    assert not set(one) & set(two)


@pytest.mark.parametrize("ahead", [0, 7200, -600])
async def test_a_token_is_renewed_at_half_its_life_whatever_this_machines_clock_says(ahead):
    class Told(list):
        notify = list.append

    def issue(renew=True):
        now = int(time.time()) - ahead
        return jwt.encode({"iat": now, "exp": now + 3600, "jti": os.urandom(8).hex()}, "k" * 32)

    link = Told()
    pauses = await pauses_of(dialer(issue)._renew(link, issue()), 3)
    assert pauses[0] < 3600
    assert pauses[1:] == pytest.approx([1800, 1800], abs=60)
    assert len({notice.token for notice in link}) == 2


@pytest.fixture
def environment(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return monkeypatch


def test_no_proxy_exempts_a_host(environment):
    environment.setenv("HTTPS_PROXY", "proxy.test:3128")
    environment.setenv("NO_PROXY", "localhost, .corp.test")
    assert proxy_for("wss://platform.test/") == "http://proxy.test:3128"
    assert proxy_for("wss://mcp.corp.test/") is None


@pytest.mark.parametrize("proxy", ["socks5://me:hunter2@proxy.test", "http://me:hunter2", "me:hunter2@proxy.test/pac"])
def test_a_proxy_that_cannot_work_is_named_without_its_password(environment, proxy):
    environment.setenv("HTTPS_PROXY", proxy)
    with pytest.raises(SocketClosed, match=r"\AHTTPS_PROXY must be http://HOST:PORT or https://HOST:PORT\Z"):
        proxy_for("wss://platform.test/")
