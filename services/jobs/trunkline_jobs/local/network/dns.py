"""As much of DNS (RFC 1035) as it takes to answer a job's resolver."""

import asyncio
import re
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from trunkline_common.base.addresses import Address

SERVER_FAILURE, NO_SUCH_NAME = 2, 3
_IP_VERSIONS = {1: 4, 28: 6}  # by record type: A and AAAA
_HEADER = struct.Struct("!2sHHHHH")
_RECURSIVE_RESPONSE = 0x8180
_NAME_OF_QUESTION = 0xC000 | _HEADER.size
_MAX_ANSWERS = 8  # so that the longest name's reply fits in 512 bytes
_TTL_SECONDS = 30
_LABEL = re.compile(rb"[\w-]{1,63}")


@dataclass(frozen=True)
class Query:
    name: str
    record_type: int
    packet: bytes
    """The header and the one question, without whatever followed them."""

    @classmethod
    def parse(cls, packet: bytes) -> "Query | None":
        labels, at = [], _HEADER.size
        while at < len(packet) and (length := packet[at]):
            labels.append(packet[at + 1 : at + 1 + length])
            at += 1 + length
        end = at + 5
        if not labels or len(packet) < end or at - _HEADER.size > 254 or not all(map(_LABEL.fullmatch, labels)):
            return None
        header = _HEADER.pack(packet[:2], 0x0100, 1, 0, 0, 0)
        record_type = int.from_bytes(packet[at + 1 : at + 3])
        return cls(b".".join(labels).decode().lower(), record_type, header + packet[_HEADER.size : end])

    @property
    def ip_version(self) -> int | None:
        """Of the addresses that it asks for. `None` if it asks for another kind of record."""
        return _IP_VERSIONS.get(self.record_type)

    def reply(self, addresses: Sequence[Address] = (), code: int = 0) -> bytes:
        found = [address.packed for address in addresses if address.version == self.ip_version][:_MAX_ANSWERS]
        header = _HEADER.pack(self.packet[:2], _RECURSIVE_RESPONSE | code, 1, len(found), 0, 0)
        records = (
            struct.pack("!HHHIH", _NAME_OF_QUESTION, self.record_type, 1, _TTL_SECONDS, len(data)) + data
            for data in found
        )
        return header + self.packet[_HEADER.size :] + b"".join(records)


async def forward(query: Query) -> bytes:
    """Ask the machine's name servers, for records such as SRV and TXT, which `getaddrinfo` cannot look up."""
    loop = asyncio.get_running_loop()
    # The job can only ask over UDP, so ask for replies of up to 4096 bytes (RFC 6891).
    packet = query.packet[:10] + b"\0\1" + query.packet[12:] + struct.pack("!xHHIH", 41, 4096, 0, 0)
    for server in await asyncio.to_thread(_name_servers):
        family = socket.AF_INET6 if ":" in server else socket.AF_INET
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as upstream:
            upstream.connect((server, 53))
            upstream.send(packet)
            return await asyncio.wait_for(loop.sock_recv(upstream, 4096), 2)
    return query.reply(code=SERVER_FAILURE)


def _name_servers() -> list[str]:
    with suppress(OSError):
        return re.findall(r"^nameserver\s+(\S+)", Path("/etc/resolv.conf").read_text(), re.MULTILINE)
    return []
