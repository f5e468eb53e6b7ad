"""Run inside a network namespace: a mock server, a way out to the platform, and the command in the last arguments."""

import asyncio
import contextlib
import json
import os
import sys

import psutil

from tests.support.upstream import Upstream


async def network(call):
    up = [name for name, state in psutil.net_if_stats().items() if state.isup]
    return json.dumps({"namespace": os.readlink("/proc/self/ns/net"), "interfaces": up})


async def pipe(source, sink):
    with contextlib.closing(sink), contextlib.suppress(OSError):
        while data := await source.read(2**16):
            sink.write(data)


async def main(server_port, platform_port, door, *command):
    async def lead_out(reader, writer):
        answers, onward = await asyncio.open_unix_connection(door)
        await asyncio.gather(pipe(reader, onward), pipe(answers, writer))

    upstream = Upstream()
    upstream.port, upstream.tools["network"] = int(server_port), network
    with upstream:
        async with await asyncio.start_server(lead_out, "127.0.0.1", int(platform_port)):
            await (await asyncio.create_subprocess_exec(*command)).wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
