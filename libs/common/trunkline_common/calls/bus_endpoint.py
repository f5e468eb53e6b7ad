"""A catalog server as an `Endpoint`, for a service that calls one on a caller's behalf."""

from trunkline_policy import access

from ..base.errors import Failure, Reason
from ..base.tracing import valid_traceparent
from ..model.kinds.servers import Server
from ..protocol.endpoint import Request, Response, Stream
from ..protocol.events import Reply
from ..protocol.message import Message
from ..service.node import Node
from .client import CallClient


class BusEndpoint:
    """The call takes the same road as one from the gateway, so roles, rules and the audit trail all apply."""

    def __init__(self, node: Node, call_client: CallClient, server: Server) -> None:
        self._node = node
        self._call_client = call_client
        self._server = server

    async def handle(self, request: Request, stream: Stream) -> Response:
        if request.caller is None:
            raise ValueError("a call on the bus needs a caller")
        access.require_call(self._node.catalog, request.caller, self._server)
        span = self._node.tracer.start("call", valid_traceparent(request.headers.get("traceparent")), "CLIENT")
        call_client = self._call_client
        call = call_client.new_call(
            self._server,
            request.caller,
            request.verb,
            request.message,
            request.headers,
            span.traceparent,
            request.session,
        )
        try:
            pending = await call_client.place(call, self._server)
            try:
                while True:
                    reply = await call_client.next(pending, 60)
                    if reply is None or reply.part == "accepted":
                        continue
                    if reply.part == "final":
                        return _response(reply)
                    if reply.part == "opened":
                        stream.open(reply.session)
                    else:
                        await stream.send(Message(reply.body))
            finally:
                call_client.release(pending)
        finally:
            span.end()


def _response(final: Reply) -> Response:
    message = Message(final.body) if final.body else None
    if message and final.reason and final.outcome:
        error = message.field("error")
        reason = Reason.named(final.reason, final.status, error["code"])
        raise Failure(
            reason, error["message"], final.outcome, data=error["data"], headers=final.headers, status=final.status
        )
    return Response(final.status, message, final.session)
