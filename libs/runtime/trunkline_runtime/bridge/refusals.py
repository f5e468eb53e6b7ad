"""Tells a request that a server turned away at its door from one that may have run."""

from collections.abc import Awaitable

from trunkline_common.base.errors import BAD_REPLY, SESSION_NOT_FOUND, Failure
from trunkline_common.protocol.endpoint import Response
from trunkline_common.protocol.message import Message

from .. import wire

Attempt = Response | Failure
"""A response, or a refusal that had no JSON-RPC in it."""

_AT_THE_DOOR = (400, 404, 405, 406, 415, 422)  # 401, 403 and 429 say nothing of era or session


async def attempt(handling: Awaitable[Response]) -> Attempt:
    try:
        return await handling
    except Failure as failure:
        if turned_away(failure):
            return failure
        raise


def turned_away(outcome: Attempt) -> bool:
    """True only where a legacy server has not run the request: its handlers' errors come with status 200."""
    if isinstance(outcome, Response):
        return outcome.status in _AT_THE_DOOR and wire.error_code(outcome.message) != wire.INVALID_PARAMS
    if outcome.reason is SESSION_NOT_FOUND:
        return True
    return outcome.reason.name == "upstream_refused" and outcome.data.get("status") in _AT_THE_DOOR


def settle(outcome: Attempt) -> Response:
    if isinstance(outcome, Failure):
        raise outcome
    return outcome


def message_of(outcome: Attempt) -> Message | None:
    return outcome.message if isinstance(outcome, Response) else None


def reply_of(response: Response) -> Message:
    if response.message is None:
        raise Failure(BAD_REPLY, f"The server answered a request with status {response.status} alone.")
    return response.message
