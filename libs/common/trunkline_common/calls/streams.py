"""How an open-ended stream (a GET or `subscriptions/listen`) is renewed, and how Trunkline closes one."""

from msgspec import Raw

from ..protocol.events import Call
from ..protocol.message import Message
from ..protocol.revisions import META

RENEW_SECONDS = 60.0
"""How often the executor repeats `accepted`. A listener that no longer wants the stream answers with `Detach`."""


def closing_message(call: Call) -> bytes:
    """Nothing for a GET stream; for `subscriptions/listen`, the result that tells the client to listen anew."""
    if call.request_id is None:
        return b""
    request_id = Raw(call.request_id.encode())
    return Message.build(
        id=request_id, result={"resultType": "complete", "_meta": {f"{META}subscriptionId": request_id}}
    ).raw
