"""Ends what a client cancels: one request, or a session's streams. Another executor instance may be the one with it."""

from contextlib import suppress

from trunkline_common.base.errors import CANCELLED, SESSION_NOT_FOUND, Refusal
from trunkline_common.protocol import rawjson
from trunkline_common.protocol.endpoint import Request, Response
from trunkline_common.protocol.events import Cancel

from .executions import Executions


def cancellation_in(request: Request, response: Response) -> Cancel | None:
    """What a request that the server has just answered asks us to end."""
    message = request.message
    if not request.session:
        return None
    if request.verb == "DELETE" and response.status < 300:  # a server may leave a deleted session's streams open
        return Cancel(owner=request.owner, session=request.session)
    if message and message.method == "notifications/cancelled" and "requestId" in message.params:
        request_id = bytes(message.params["requestId"])[:1024].decode(errors="replace")
        return Cancel(owner=request.owner, session=request.session, request_id=request_id)
    return None


def cancel(executions: Executions, event: Cancel) -> bool:
    """True if the cancelled request was here, so that no other instance need be told."""
    found = False
    with suppress(ValueError):
        wanted = event.request_id and rawjson.value(event.request_id.encode())
        for execution in executions.of_session(event.owner, event.session):
            call = execution.call
            if event.request_id is None:
                if call.verb == "GET":
                    execution.interrupt(Refusal(SESSION_NOT_FOUND, "The session has ended."))
            elif call.request_id and rawjson.value(call.request_id.encode()) == wanted:
                execution.interrupt(Refusal(CANCELLED, "The client cancelled the request."))
                found = True
    return found
