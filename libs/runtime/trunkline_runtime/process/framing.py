"""The stdio transport's framing: one JSON-RPC message to a line, among whatever else a server prints."""

import re
from itertools import islice

from trunkline_common.protocol.message import Message, from_server

LOG_LINE = 16 * 1024  # a longer line of a server's log is cut
_START = re.compile(rb'\{ ?"(?:jsonrpc|result|method|params|id|error)"')
_MAX_STARTS = 8  # each costs a pass over the line
_CLIENT_METHODS = re.compile(
    r"initialize|notifications/initialized|(server|tools|prompts|resources|completion|logging|subscriptions)/.*"
)


class LineSplitter:
    """Cuts chunks into lines, without line ends and blank lines. Linear in its input, and bounded."""

    def __init__(self, limit: int) -> None:
        self.overflowed = False
        """Some line was longer than the limit. Only its start was given out."""
        self._limit = limit
        self._partial = bytearray()
        self._skipping = False

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, unfinished = chunk.split(b"\n")
        if lines:
            if self._skipping:
                lines[0], self._skipping = b"", False
            elif self._partial:
                lines[0] = self.rest() + lines[0]
        if not self._skipping:
            self._partial += unfinished
            if len(self._partial) > self._limit + 1:  # one more may be the CR of its line end
                lines.append(self.rest() + b" ")
                self._skipping = True
        return [line for line in map(self._trim, lines) if line]

    def rest(self) -> bytes:
        """Take what has come since the last line end."""
        rest, self._partial = bytes(self._partial), bytearray()
        return rest

    def _trim(self, line: bytes) -> bytes:
        line = line.removesuffix(b"\r")
        self.overflowed |= len(line) > self._limit
        return line[: self._limit]


def parse_line(line: bytes) -> tuple[bytes, list[Message]]:
    """Split a line into stray text and messages. Text printed without a line end lands in front of a message."""
    if b'"jsonrpc"' not in line:
        return line, []
    if messages := _messages(line):
        return b"", messages
    for start in islice(_START.finditer(line, 1), _MAX_STARTS):
        if messages := _messages(line[start.start() :]):
            echoed = _CLIENT_METHODS.fullmatch(messages[0].method or "")  # as in `print("got", request)`
            return (line, []) if echoed else (line[: start.start()], messages)
    return line, []


def _messages(line: bytes) -> list[Message]:
    try:
        messages = from_server(line)
    except (ValueError, RecursionError):
        return []
    # Structured log lines have keys such as "method" and "error" too.
    return messages if all("jsonrpc" in message.fields for message in messages) else []
