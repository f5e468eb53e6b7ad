"""Checks a job pod's token, and proxies its WebSocket to the jobs instance that started it."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from trunkline_common.base.errors import Failure
from trunkline_common.bus.presence import Presence
from trunkline_common.identity.tokens import bearer_token
from trunkline_common.identity.verifier import Verifier
from trunkline_runtime.tunnel.link import SocketClosed

if TYPE_CHECKING:
    from trunkline_runtime.tunnel.sockets import ClientSocket

PREFIX = "/relay_/pods/"
"""The jobs instance's id follows."""


class PodProxy:
    """An ASGI app. It keeps nothing, so a pod that loses its connection goes on through any other relay."""

    def __init__(self, verifier: Verifier, presence: Presence) -> None:
        self._verifier, self._presence = verifier, presence
        self._draining = asyncio.Event()

    def drain(self) -> None:
        self._draining.set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from trunkline_runtime.tunnel.sockets import dial

        pod = WebSocket(scope, receive, send)
        with suppress(Failure, SocketClosed, WebSocketDisconnect):
            token = bearer_token(pod.headers.get("authorization"))
            if url := await self._destination(scope["path"].removeprefix(PREFIX), token):
                async with dial(url, token, direct=True, timeout=5, ping_interval=20) as jobs:
                    await pod.accept()
                    await self._splice(pod, jobs)
        with suppress(RuntimeError, WebSocketDisconnect):  # the pod may have closed first
            await pod.close()

    async def _destination(self, instance: str, token: str) -> str | None:
        job = await self._verifier.job_of_pod(token)
        peer = next((peer for peer in self._presence.instances("jobs") if peer.instance == instance), None)
        if peer is None or not peer.url or self._draining.is_set():
            return None
        return f"{peer.url}/pods/{job}"

    async def _splice(self, pod: WebSocket, jobs: "ClientSocket") -> None:
        async def inward() -> None:
            while frame := (await pod.receive()).get("bytes"):
                await jobs.send(frame)

        async def outward() -> None:
            while frame := await jobs.receive_bytes():
                await pod.send_bytes(frame)

        tasks = [asyncio.create_task(work) for work in (inward(), outward(), self._draining.wait())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
