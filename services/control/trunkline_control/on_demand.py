"""The API and the console take most of a second to set up, which a start need not wait for."""

import asyncio
import importlib

from starlette.types import ASGIApp, Receive, Scope, Send


class OnDemand:
    """The app that `module.function(*arguments)` builds, at its first request and off the event loop."""

    def __init__(self, module: str, function: str, *arguments: object) -> None:
        self._build = lambda: getattr(importlib.import_module(module), function)(*arguments)
        self._app: ASGIApp | None = None
        self._building = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._building:
            app = self._app = self._app or await asyncio.to_thread(self._build)
        await app(scope, receive, send)
