"""Runs in a job's new namespaces just before bubblewrap, and sends the service descriptors and sockets from inside.

    handover.py CHANNEL SCRATCH SERVES_HTTP PROGRAM...

Every job waits for it, so it imports little, and nothing of Trunkline.
"""

import os
import signal
import socket
import sys

NAME_SERVER = "127.0.0.53"
RELAY_PORT = 1  # a job has no privilege to listen there itself
_IP_TRANSPARENT = 19


def _listeners() -> list[socket.socket]:
    names = socket.socket(type=socket.SOCK_DGRAM)
    names.bind((NAME_SERVER, 53))
    relays = [socket.create_server(("127.0.0.1", RELAY_PORT), backlog=1024)]
    try:  # noqa: SIM105 - importing contextlib takes time
        relays.append(socket.create_server(("::1", RELAY_PORT), family=socket.AF_INET6, backlog=1024))
    except OSError:
        pass  # the machine has IPv6 switched off
    for relay in relays:
        relay.setsockopt(socket.SOL_IP, _IP_TRANSPARENT, 1)
    return [names, *relays]


def _connect_on_request(channel: socket.socket) -> None:
    """Answer each port number with a connection to that port of the job, until the service closes the channel."""
    while port := channel.recv(2):
        for address in ("127.0.0.1", "::1"):
            try:
                with socket.create_connection((address, int.from_bytes(port)), timeout=5) as connection:
                    socket.send_fds(channel, [b"."], [connection.fileno()])
                break
            except OSError:
                continue
        else:
            channel.send(b".")


def main(channel_number: str, scratch: str, serves_http: str, *program: str) -> None:
    with socket.socket(fileno=int(channel_number)) as channel:
        listeners = _listeners()
        opened = [os.open(path, os.O_RDONLY) for path in (scratch, "/proc/self/ns/user", "/proc/self/ns/net")]
        socket.send_fds(channel, [b"."], [*opened, *(listener.fileno() for listener in listeners)])
        if serves_http and os.fork() == 0:
            os.closerange(0, 3)  # the job's pipes must end when the job does
            _connect_on_request(channel)
            os._exit(0)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and the job would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execv(program[0], program)


if __name__ == "__main__":
    main(*sys.argv[1:])
