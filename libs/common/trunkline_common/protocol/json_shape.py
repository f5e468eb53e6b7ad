"""Measures JSON without parsing it, so that a text of millions of tiny values is refused before it takes memory."""

from collections.abc import Iterator
from itertools import accumulate

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_PIECE = 128 * 1024  # between two pieces, other threads get to run


def deeper_than(data: bytes, limit: int) -> bool:
    """Whether arrays and objects nest more than `limit` deep."""
    if data.count(b"{") + data.count(b"[") <= limit:
        return False
    depth = 0
    for piece in _structure(data):
        depths = list(accumulate(memoryview(piece.translate(_STEPS, b",")).cast("b"), initial=depth))
        if max(depths) > limit:
            return True
        depth = depths[-1]
    return False


def more_values_than(data: bytes, limit: int) -> bool:
    """Whether there are more than `limit` values, at any depth. An empty array or object counts as two."""
    if len(data) < limit or _openings(data) < limit:
        return False
    return any(total >= limit for total in accumulate(map(_openings, _structure(data))))


def _openings(data: bytes) -> int:
    """Every value but the outermost follows a comma or an opening bracket."""
    return data.count(b",") + data.count(b"[") + data.count(b"{")


def _structure(data: bytes) -> Iterator[bytes]:
    """The brackets and commas that stand outside strings, in pieces."""
    carried, in_string = b"", False
    for start in range(0, len(data), _PIECE):
        piece = (carried + data[start : start + _PIECE]).replace(b"\\\\", b"").replace(b'\\"', b"")
        carried = b"\\" if piece.endswith(b"\\") else b""
        parts = piece.translate(None, _NOT_STRUCTURE).replace(b'""', b"").split(b'"')
        yield b"".join(parts[in_string::2])
        in_string ^= len(parts) % 2 == 0
