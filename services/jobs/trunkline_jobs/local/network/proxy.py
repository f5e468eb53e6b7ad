"""A job's connection to the operator's HTTP proxy, which must not take it where it could not go directly."""

import re
from collections.abc import Awaitable, Callable

import h11

from .policy import Origin
from .streams import CHUNK, StreamPair, copy, join

_FORBIDDEN = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
# Strict, since the proxy must not read another host out of the target than we do.
_TARGET = re.compile(r"(?P<origin>https?://([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?)([/?].*)?", re.IGNORECASE)


async def relay_request(job: StreamPair, proxy: StreamPair, allows: Callable[[Origin], Awaitable[bool]]) -> None:
    """One request, since a second on the same connection could name another host."""
    incoming, outgoing = h11.Connection(h11.SERVER), h11.Connection(h11.CLIENT)
    try:
        request = await _next_event(incoming, job)
        if not isinstance(request, h11.Request):
            return None
        tunnel = request.method == b"CONNECT"
        target = _TARGET.fullmatch(("https://" if tunnel else "") + request.target.decode())
        origin = target and Origin.of(target["origin"])
        if not target or not origin or not await allows(origin):
            return await job.send(_FORBIDDEN)
        dropped = (b"host", b"connection", b"proxy-connection", b"expect")
        headers = [header for header in request.headers.raw_items() if header[0].lower() not in dropped]
        headers.append((b"Host", target["origin"].partition("//")[2].encode()))
        if not tunnel:
            headers.append((b"Connection", b"close"))
        await proxy.send(outgoing.send(h11.Request(method=request.method, target=request.target, headers=headers)))
        if incoming.they_are_waiting_for_100_continue:
            await job.send(b"HTTP/1.1 100 Continue\r\n\r\n")
        while incoming.their_state is h11.SEND_BODY:
            await proxy.send(outgoing.send(await _next_event(incoming, job)) or b"")
        if not tunnel:
            return await copy(proxy, job)
        await _next_event(outgoing, proxy, copy_to=job)
        if outgoing.their_state is h11.SWITCHED_PROTOCOL:
            await proxy.send(incoming.trailing_data[0])
            await join(job, proxy)
    except h11.ProtocolError:
        return None


async def _next_event(parser: h11.Connection, source: StreamPair, copy_to: StreamPair | None = None) -> h11.Event:
    while not isinstance(event := parser.next_event(), h11.Event):
        data = await source.reader.read(CHUNK)
        parser.receive_data(data)
        if copy_to:
            await copy_to.send(data)
    return event
