"""Which HTTP status an error is sent with.

Python's `mcp` 1.x closes its whole session when any POST gets an error status, and never reads the body. So before
revision 2026-07-28, the error of a posted message is sent with 200, unless the client must act on the status itself.
"""

from trunkline_common.protocol.message import Message, object_or_empty
from trunkline_common.protocol.revisions import SESSION_HEADER, VERSION_HEADER, is_modern

from .connection import AsgiConnection

KEEP_THEIR_STATUS = frozenset(
    # The client must sign in, or get more rights.
    {"token_missing", "token_invalid", "forbidden", "insufficient_scope"}
    # The client must initialize again, or has the wrong URL.
    | {"session_not_found", "server_not_found", "unknown_path", "folder_key_invalid", "metadata_not_found"}
    # The HTTP request is malformed or oversize.
    | {"host_not_allowed", "origin_not_allowed", "method_not_allowed", "not_acceptable", "unsupported_media_type"}
    | {"malformed_json", "invalid_message", "message_too_deep", "message_too_large"}
    | {"header_mismatch", "meta_missing", "event_id_invalid"}
)
_INVALID_PARAMS = b"-32602"


def error_gets_status_200(connection: AsgiConnection, reason: str | None) -> bool:
    """A GET or a DELETE keeps its status: clients survive that, and would take 200 for a success."""
    legacy = not is_modern(connection.headers.get(VERSION_HEADER))
    return legacy and connection.method == "POST" and reason not in KEEP_THEIR_STATUS


def status_to_send(connection: AsgiConnection, status: int, reason: str | None, body: bytes) -> int:
    """`reason` is None for the server's own answer. With no body, only the status can tell of an error."""
    if status < 400 or not body or not error_gets_status_200(connection, reason):
        return status
    return status if reason is None and _is_transport_error(connection, status, body) else 200


def _is_transport_error(connection: AsgiConnection, status: int, body: bytes) -> bool:
    """Servers report a lost session with 404 or, like malformed HTTP, with 400. Clients then initialize again."""
    if status == 400:
        error = object_or_empty(Message(body).fields.get("error"))
        return bytes(error.get("code", b"")) != _INVALID_PARAMS
    return status == 404 and SESSION_HEADER in connection.headers


def with_request_id(body: bytes, request_id: bytes | None) -> bytes:
    """A server's HTTP error often has a null or made-up id. A client that reads it from the body needs its own."""
    return Message(body).with_id(request_id).raw if body and request_id else body
