"""Session ids and event ids. Each is its own routing data, encrypted for one server and caller."""

from functools import lru_cache
from typing import NamedTuple

import msgspec

from trunkline_common.base.errors import SESSION_NOT_FOUND, Reason, Refusal
from trunkline_common.base.keys import BrokenSeal, Keyring
from trunkline_common.protocol.events import Address

EVENT_ID_INVALID = Reason("event_id_invalid", 400, "`Last-Event-ID` was not issued to this caller for this server.")


class StreamPosition(NamedTuple):
    call: str
    seq: int
    executor: Address
    request_id: str | None
    """None for a GET stream."""


def seal_session(keys: Keyring, owner: str, session: str) -> str:
    return keys.seal_text(session.encode(), f"session {owner}")


@lru_cache(2**14)
def open_session(keys: Keyring, owner: str, session_id: str) -> str:
    try:
        return keys.open_text(session_id, f"session {owner}").decode()
    except BrokenSeal:
        text = "This session id was not issued to this caller for this server. Initialize a new session."
        raise Refusal(SESSION_NOT_FOUND, text) from None


def seal_position(keys: Keyring, owner: str, position: StreamPosition) -> str:
    return keys.seal_text(msgspec.msgpack.encode(position), f"event {owner}")


def open_position(keys: Keyring, owner: str, event_id: str) -> StreamPosition:
    try:
        return msgspec.msgpack.decode(keys.open_text(event_id, f"event {owner}"), type=StreamPosition)
    except BrokenSeal:
        raise Refusal(EVENT_ID_INVALID, "This Last-Event-ID was not issued to this caller for this server.") from None
