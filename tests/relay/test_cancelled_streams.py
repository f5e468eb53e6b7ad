"""A runtime that never confirms a cancellation must not make the relay keep what it sent."""

import asyncio

from testbed.wait import eventually
from trunkline_runtime.tunnel import frames
from trunkline_runtime.tunnel.client import TunnelClient
from trunkline_runtime.tunnel.link import TunnelLink

from .test_frames import LIMIT, Listener, Pipe, request


async def test_a_cancelled_stream_keeps_neither_what_was_unread_nor_what_comes_later():
    link, stalled = TunnelLink(Pipe()), Listener()
    client = TunnelClient(link, LIMIT)
    stalled.reading.clear()
    call = asyncio.create_task(client.handle(request(1), stalled))
    await eventually(lambda: link.channels)
    [channel] = link.channels.values()

    def runtime_sends():
        for frame in frames.cut(channel.number, frames.MessageHead(), b'{"method":"said"}', last=False):
            client.take(frame)

    for _ in range(5):
        runtime_sends()
    await eventually(lambda: len(channel._inbox) == 4)
    call.cancel()
    await asyncio.wait([call])
    assert not channel._inbox
    runtime_sends()
    assert not channel._inbox
