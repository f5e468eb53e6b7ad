"""The way in for job pods. The relay checks a pod's token and joins it to the jobs instance that started it."""

import asyncio
from contextlib import suppress

import aiohttp
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from trunkline_common.base.errors import Failure
from trunkline_common.identity.tokens import bearer_token
from trunkline_common.service.node import Node

PREFIX = "/relay_/pods/"
"""The jobs instance's id follows."""


class Pods:
    """An ASGI app. It keeps nothing, so a pod that loses its connection goes on through any other relay."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._draining = asyncio.Event()

    def drain(self) -> None:
        self._draining.set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        pod = WebSocket(scope, receive, send)
        authorization = pod.headers.get("authorization", "")
        with suppress(Failure, aiohttp.ClientError, TimeoutError, WebSocketDisconnect):
            if url := await self._destination(scope["path"].removeprefix(PREFIX), authorization):
                async with (
                    aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=5)) as http,
                    http.ws_connect(url, headers={"authorization": authorization}, heartbeat=20) as jobs,
                ):
                    await pod.accept()
                    await self._splice(pod, jobs)
        with suppress(RuntimeError, WebSocketDisconnect):  # the pod may have closed first
            await pod.close()

    async def _destination(self, instance: str, authorization: str) -> str | None:
        job = await self._node.verifier.job_of_pod(bearer_token(authorization))
        peer = next((peer for peer in self._node.presence.instances("jobs") if peer.instance == instance), None)
        if peer is None or not peer.url or self._draining.is_set():
            return None
        return f"{peer.url}/pods/{job}"

    async def _splice(self, pod: WebSocket, jobs: aiohttp.ClientWebSocketResponse) -> None:
        async def inward() -> None:
            while frame := (await pod.receive()).get("bytes"):
                await jobs.send_bytes(frame)

        async def outward() -> None:
            while (message := await jobs.receive()).type is aiohttp.WSMsgType.BINARY:
                await pod.send_bytes(message.data)

        tasks = [asyncio.create_task(work) for work in (inward(), outward(), self._draining.wait())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
