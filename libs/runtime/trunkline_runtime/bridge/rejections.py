"""Tells a request that a server rejected before running it from one that may have run."""

from collections.abc import Awaitable

from trunkline_common.base.errors import SESSION_NOT_FOUND, Failure
from trunkline_common.protocol.endpoint import Response
from trunkline_common.protocol.message import Message

from .. import rpc

Answer = Response | Failure
"""A response, or a rejection that had no JSON-RPC body."""

_REJECTION_STATUSES = (400, 404, 405, 406, 415, 422)  # 401, 403 and 429 say nothing of era or session


class SessionRejected(Exception):
    """The server rejected the handshake, or a request of a session that has expired. Nothing ran."""

    def __init__(self, outcome: Answer) -> None:
        self.outcome = outcome


class HandshakeRejected(Exception):
    def __init__(self, outcome: Answer) -> None:
        self.outcome = outcome


async def attempt(handling: Awaitable[Response]) -> Answer:
    try:
        return await handling
    except Failure as failure:
        if was_rejected(failure):
            return failure
        raise


def was_rejected(outcome: Answer) -> bool:
    """True only where a legacy server has not run the request: its handlers' errors come with status 200."""
    if isinstance(outcome, Response):
        return outcome.status in _REJECTION_STATUSES and rpc.error_code(outcome.message) != rpc.INVALID_PARAMS
    if outcome.reason is SESSION_NOT_FOUND:
        return True
    return outcome.reason.name == "upstream_refused" and outcome.data.get("status") in _REJECTION_STATUSES


def unwrap(outcome: Answer) -> Response:
    if isinstance(outcome, Failure):
        raise outcome
    return outcome


def message_of(outcome: Answer) -> Message | None:
    return outcome.message if isinstance(outcome, Response) else None
