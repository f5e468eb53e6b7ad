"""`subscriptions/listen` on a virtual server: a change in any member's tools is a change in its own."""

import asyncio
import contextlib
from collections.abc import Iterable

from trunkline_common.base.errors import Failure
from trunkline_common.protocol.endpoint import Request, Stream
from trunkline_common.protocol.message import Message
from trunkline_common.protocol.tool_lists import companion_request
from trunkline_runtime import rpc
from trunkline_runtime.bridge.upstream import CallbackStream

from .member import MemberServer

_TOOLS = {"toolsListChanged": True}
_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 1.0, 60.0


async def listen(members: Iterable[MemberServer], request: Request, message: Message, stream: Stream) -> None:
    """Runs until cancelled. Members that run as jobs are not listened to, since that would keep a job of each alive."""
    wanted = rpc.as_object(message.param("notifications")).get("toolsListChanged") is True
    tag = {"_meta": {rpc.SUBSCRIPTION_KEY: message.fields["id"]}}
    changed = asyncio.Event()
    await stream.send(Message.build(method=rpc.ACKNOWLEDGED, params={"notifications": _TOOLS if wanted else {}} | tag))
    async with asyncio.TaskGroup() as followers:
        for member in members:
            if wanted and not member.starts_jobs:
                followers.create_task(_follow(member, request, changed))
        while await changed.wait():
            changed.clear()
            await stream.send(Message.build(method=rpc.TOOLS_CHANGED, params=tag))


async def _follow(member: MemberServer, request: Request, changed: asyncio.Event) -> None:
    backoff, interrupted, loop = _MIN_BACKOFF_SECONDS, False, asyncio.get_running_loop()

    def on_message(message: Message) -> None:
        if message.method == rpc.TOOLS_CHANGED or (interrupted and message.method == rpc.ACKNOWLEDGED):
            changed.set()  # after an outage, the member's tools are listed again

    while True:
        began = loop.time()
        with contextlib.suppress(Failure):
            response = await member.handle(
                companion_request(request, rpc.LISTEN, {"notifications": _TOOLS}), CallbackStream(on_message)
            )
            if rpc.error_code(response.message) == rpc.METHOD_NOT_FOUND:
                return
        interrupted = True
        backoff = _MIN_BACKOFF_SECONDS if loop.time() - began > _MAX_BACKOFF_SECONDS else backoff
        await asyncio.sleep(backoff)
        backoff = min(2 * backoff, _MAX_BACKOFF_SECONDS)
