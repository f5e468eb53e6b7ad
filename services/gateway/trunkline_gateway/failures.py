"""Answers a request that failed in the gateway, so that every call in it gets the error under its own id."""

from trunkline_common.base.errors import Failure
from trunkline_common.protocol import sse

from .context import RequestContext
from .discovery import challenge
from .statuses import KEEP_THEIR_STATUS, error_gets_status_200


async def send_failure(context: RequestContext, failure: Failure, trace_id: str, public_url: str) -> None:
    connection = context.connection
    request_ids = [message.id for message in context.messages if message.is_request]
    resumes = connection.method == "GET" and connection.headers.get("last-event-id")
    if resumes and failure.reason.name not in KEEP_THEIR_STATUS:
        failure.outcome = "unknown"  # the call that it resumes has already started
    if context.resumed_id:  # its client reads the response only from a stream
        request_ids = [context.resumed_id.encode()]
        await connection.begin_stream()
    errors = [failure.to_json(request_id, trace_id) for request_id in request_ids or [None]]
    if connection.streaming:
        await connection.finish(b"".join(map(sse.encode, errors)))
    elif connection.status is None:
        if failure.status in (401, 403) and (value := challenge(public_url, connection.path, failure)):
            connection.add_headers({"www-authenticate": value})
        connection.add_headers(failure.headers)
        if context.messages and error_gets_status_200(connection, failure.reason.name):
            await connection.respond(200, b"[%b]" % b",".join(errors) if context.batch and request_ids else errors[0])
        else:
            await connection.respond(failure.status, failure.to_json(None, trace_id) if context.batch else errors[0])
