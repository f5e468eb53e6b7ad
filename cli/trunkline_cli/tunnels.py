"""Serving an endpoint through a tunnel, from a command that runs until it is stopped."""

import asyncio
import logging
import signal
from collections.abc import Callable
from typing import Any

from cachetools import TTLCache

from trunkline_common.errors import Failure
from trunkline_common.mcp.endpoint import Endpoint, Request, Response, Stream
from trunkline_runtime.tunnel.dialer import MOST_OWNERS, Dialer
from trunkline_runtime.tunnel.frames import Welcome

from . import oauth
from .credentials import Credentials
from .main import CommandError
from .output import printable

_KEEP_OWNER = 900.0


class _Remembering:
    """Knows the sessionless callers that it has served lately. Their state is here, so they should come back."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.owners: TTLCache[str, bool] = TTLCache(MOST_OWNERS, _KEEP_OWNER)
        self.on_new: Callable[[], None] = lambda: None
        self._endpoint = endpoint

    async def handle(self, request: Request, stream: Stream) -> Response:
        if request.session is None and request.modern:
            if request.owner not in self.owners:
                self.on_new()
            self.owners[request.owner] = True
        return await self._endpoint.handle(request, stream)


def _token(credentials: Credentials, refresh: bool) -> str:
    try:
        token = credentials.token(refresh)
    except CommandError as error:
        if isinstance(error.__context__, oauth.Refused):
            raise
        raise ConnectionError(str(error)) from None
    if not (token.isascii() and token.isprintable()):
        raise CommandError("the access token holds characters that no token has")
    return token


async def serve(
    credentials: Credentials,
    kind: str,
    params: dict[str, Any],
    endpoint: Endpoint,
    *,
    on_connect: Callable[[Welcome], None] = lambda _: None,
    sticky: bool = False,
) -> None:
    """Returns at SIGINT or SIGTERM, once the calls in flight have ended; a second signal does not wait for them.

    With `sticky`, a sessionless caller is brought back to this process.
    """
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    await asyncio.to_thread(credentials.token)
    remembering = _Remembering(endpoint)
    dialer = Dialer(
        credentials.origin,
        kind,
        params,
        remembering if sticky else endpoint,
        lambda refresh: _token(credentials, refresh),
        holds=remembering.owners.keys,
        on_connect=on_connect,
    )
    remembering.on_new = dialer.holds_changed
    running = asyncio.create_task(dialer.run())
    leaving: list[asyncio.Task[None]] = []

    def stop() -> None:
        leaving.append(asyncio.create_task(dialer.leave(patience=0 if leaving else 10)))
        leaving[-1].add_done_callback(lambda _: running.cancel())

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN or number != signal.SIGHUP:  # nohup ignores it
            asyncio.get_running_loop().add_signal_handler(number, stop)
    try:
        await running
    except Failure as failure:
        raise CommandError(printable(str(failure))) from None
    except asyncio.CancelledError:
        if not leaving:
            raise
