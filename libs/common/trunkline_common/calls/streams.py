"""How an open-ended stream is kept, and how it ends when it is we who end it."""

from msgspec import Raw

from ..protocol.events import Call
from ..protocol.message import Message
from ..protocol.revisions import META

RENEW_EVERY = 60.0
"""How often the executor says that it still has the stream. A listener that no longer wants it answers so."""


def closing_message(call: Call) -> bytes:
    """Nothing for a GET stream; for `subscriptions/listen`, the result that tells the client to listen anew."""
    if call.request_id is None:
        return b""
    request_id = Raw(call.request_id.encode())
    return Message.build(
        id=request_id, result={"resultType": "complete", "_meta": {f"{META}subscriptionId": request_id}}
    ).raw
