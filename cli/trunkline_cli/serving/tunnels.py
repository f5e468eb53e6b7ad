"""Serving an endpoint through a tunnel, from a command that runs until it is stopped."""

import asyncio
import logging
import signal
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from cachetools import TTLCache

from trunkline_common.base.errors import Failure
from trunkline_common.protocol.endpoint import Endpoint, Request, Response, Stream
from trunkline_runtime.tunnel.dialer import MAX_OWNERS, Dialer
from trunkline_runtime.tunnel.frames import Welcome

from ..api import oauth
from ..api.credentials import Credentials, header_safe
from ..errors import CommandError
from ..output import printable

_OWNER_TTL_SECONDS = 900.0
_token_lock = threading.Lock()


class _OwnerTracker:
    """Records recent sessionless callers. Their state is in this process, so the relay should route them back here."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.owners: TTLCache[str, bool] = TTLCache(MAX_OWNERS, _OWNER_TTL_SECONDS)
        self.watchers: list[Callable[[], None]] = []
        self._endpoint = endpoint

    async def handle(self, request: Request, stream: Stream) -> Response:
        if request.session is None and request.modern:
            if request.owner not in self.owners:
                for watcher in self.watchers:
                    watcher()
            self.owners[request.owner] = True
        return await self._endpoint.handle(request, stream)


def _token(credentials: Credentials, refresh: bool) -> str:
    try:
        with _token_lock:
            token = credentials.token(refresh)
    except CommandError as error:
        cause = error if isinstance(error, oauth.OAuthRefusal) else error.__context__
        if isinstance(cause, oauth.OAuthRefusal) and cause.code != "temporarily_unavailable":
            raise
        raise ConnectionError(str(error)) from None
    return header_safe(token)


async def serve(
    credentials: Credentials,
    kind: str,
    params: list[dict[str, Any]],
    endpoint: Endpoint,
    *,
    on_connect: Callable[[Welcome], None],
    sticky: bool = False,
) -> None:
    """Returns at SIGINT or SIGTERM, once the calls in flight have ended; a second signal does not wait for them.

    It opens a tunnel for each of `params`. With `sticky`, a sessionless caller is brought back to this process.
    """
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    await asyncio.to_thread(credentials.token)
    tracker = _OwnerTracker(endpoint)
    served, token = tracker if sticky else endpoint, partial(_token, credentials)
    dialers = [
        Dialer(credentials.origin, kind, each, served, token, holds=tracker.owners.keys, on_connect=on_connect)
        for each in params
    ]
    tracker.watchers += [dialer.holds_changed for dialer in dialers]
    running = [asyncio.create_task(dialer.run()) for dialer in dialers]
    stopped = asyncio.Event()
    leaving: list[asyncio.Future[Any]] = []

    def stop() -> None:
        leaving.append(asyncio.gather(*(dialer.leave(timeout=0 if leaving else 10) for dialer in dialers)))
        leaving[-1].add_done_callback(lambda _: stopped.set())

    on_stop_signals(stop)
    tasks: list[asyncio.Task[Any]] = [*running, asyncio.create_task(stopped.wait())]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    except Failure as failure:
        raise CommandError(printable(str(failure))) from None
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def on_stop_signals(stop: Callable[[], object]) -> None:
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for number in (signal.SIGINT, signal.SIGTERM, *(() if under_nohup else (signal.SIGHUP,))):
        asyncio.get_running_loop().add_signal_handler(number, stop)
