"""Finds out whether a stdio server speaks the modern era.

Silence proves nothing, since the command may still be installing the server. So a quiet process is sent further
requests, and is taken for legacy only if it answers one of those and still not the probe.
"""

import asyncio
from typing import TYPE_CHECKING, NamedTuple

from trunkline_common.base.errors import Failure
from trunkline_common.protocol.message import Message

from ..background import Background
from ..wire import DISCOVER, NoStream, envelope, greeting, shows_modern
from .connection import Connection

if TYPE_CHECKING:
    from trunkline_common.protocol.caller import Caller

_PING_AFTER = 0.5
_GREET_AFTER = 10.0  # late, because a greeting can lock a process to the legacy era
_OVERTAKEN = 2.0  # how long the probe's answer may lag behind that of a later request


class Verdict(NamedTuple):
    modern: bool
    usable: bool
    """The process can go on to serve that era."""


async def probe(connection: Connection, caller: "Caller | None") -> Verdict:
    life, tasks, greeted = connection.life, Background(), False

    async def ask(request: Message, after: float = 0) -> Message:
        nonlocal greeted
        await asyncio.sleep(after)
        greeted |= request.method == "initialize"
        return await connection.call(request, NoStream(), {}, caller)

    params = {"_meta": envelope({})}
    discovery = tasks.start(ask(Message.build(id=0, method=DISCOVER, params=params)))
    ping = tasks.start(ask(Message.build(id=0, method="ping", params=params), _PING_AFTER))
    hello = tasks.start(ask(greeting({}), min(_GREET_AFTER, life.limits.start / 2)))
    try:
        done, _ = await asyncio.wait([discovery, ping, hello], timeout=life.limits.start, return_when="FIRST_COMPLETED")
        if not done:
            await life.stop("unresponsive")
            raise life.failure("not_started", caller)
        hello.cancel()
        await asyncio.wait([discovery], timeout=_OVERTAKEN)
        if not discovery.done():
            return Verdict(modern=False, usable=False)
        return Verdict(shows_modern(discovery.result()), usable=not greeted)
    except Failure:
        if life.ending != "exited":
            raise
        return Verdict(modern=False, usable=False)
    finally:
        await tasks.cancel()
