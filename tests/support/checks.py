"""Assertions that many tests share."""

import re

_ABOUT_ACCESS = ("forbidden", "insufficient_scope", "origin_not_allowed")
_ABOUT_HTTP = (400, 401, 404, 405, 406, 413, 415, 421)


def assert_failure(reply, reason, outcome="not_started", status=None):
    """Trunkline's own error, whole. `status` is the error's own, as a 2026-07-28 client gets it.

    A stream must have 200 instead, and so must a legacy client's POST unless the client has to act on the status.
    """
    assert (reply.reason, reply.outcome) == (reason, outcome), reply
    assert re.fullmatch(r"[0-9a-f]{32}", reply.error["data"]["traceId"]), reply
    if status is not None:
        kept = reason in _ABOUT_ACCESS or (status in _ABOUT_HTTP and not reason.startswith("upstream_"))
        assert reply.status == (200 if reply.is_stream or (reply.is_to_legacy_post and not kept) else status), reply
    if "retry-after" in reply.headers:
        assert reply.error["data"]["retryAfter"] == int(reply.headers["retry-after"]), reply


async def assert_works(client):
    """An echo call of the mock upstream gets through."""
    assert (await client.call("echo", {"text": "still here"})).text == "still here"
