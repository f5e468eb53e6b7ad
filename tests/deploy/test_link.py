"""The link between a pod and its jobs instance, over connections that break."""

import asyncio
import random

import pytest

from trunkline_jobs.kubernetes.link import CHUNK, WINDOW, PodLink


async def connect(one, other, frames):
    """Carries about that many frames, and loses those that are then on their way."""
    forth, back, left = asyncio.Queue(), asyncio.Queue(), iter(range(frames, -(10**9), -1))

    def sender(queue):
        async def send(frame):
            if next(left) > 0:
                queue.put_nowait(frame)
            else:
                forth.put_nowait(b"")
                back.put_nowait(b"")

        return send

    await asyncio.gather(one.carry(sender(forth), back.get), other.carry(sender(back), forth.get))


@pytest.mark.parametrize("seed", range(5))
async def test_nothing_is_lost_or_repeated_and_an_unread_channel_holds_up_no_other(seed):
    chance, service, pod = random.Random(seed), PodLink(), PodLink()
    unread, near, _, far = service.open(), service.open(), pod.open(), pod.open()
    down, up = chance.randbytes(60 * CHUNK + 1), chance.randbytes(45 * CHUNK)

    async def reconnect():
        while True:
            await connect(service, pod, chance.randrange(2, 6 * WINDOW))

    blocked, connecting = (
        asyncio.create_task(unread.send(bytes((WINDOW + 1) * CHUNK))),
        asyncio.create_task(reconnect()),
    )
    async with asyncio.timeout(60):
        work = near.send_whole(down), far.send_whole(up), near.receive_whole(), far.receive_whole()
        assert (await asyncio.gather(*work))[2:] == [up, down]
    assert not blocked.done()
    blocked.cancel()
    connecting.cancel()


async def test_a_pod_that_ignores_the_window_is_hung_up_on():
    service, pod = PodLink(), PodLink()
    service.open()
    flood = pod.open()
    flood._window = asyncio.Semaphore(10 * WINDOW)
    await flood.send(bytes(2 * WINDOW * CHUNK))
    frames = flood.pending_frames()

    async def receive():
        return frames.pop(0)

    await service.carry(asyncio.Queue().put, receive)
    assert len(frames) == WINDOW - 1
