"""Assertions that many tests share."""

import re


def assert_failure(reply, reason, outcome="not_started", status=None):
    """Trunkline's own error, whole. `status` holds unless the reply had already begun as a stream."""
    assert (reply.reason, reply.outcome) == (reason, outcome), reply
    assert re.fullmatch(r"[0-9a-f]{32}", reply.error["data"]["traceId"]), reply
    assert status is None or reply.is_stream or reply.status == status, reply


async def assert_works(client):
    """An echo call of the mock upstream gets through."""
    assert (await client.call("echo", {"text": "still here"})).text == "still here"
