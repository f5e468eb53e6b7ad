import json

import pytest

from tests.support.upstream import Upstream


async def mirror(call):
    """Repeats the request's headers and URL in a notification, and then in a result or an error."""
    seen = {"headers": call.headers, "url": call.request.raw_path, "query": dict(call.request.query)}
    seen["token"] = call.headers.get("authorization", "").removeprefix("Bearer ")
    await call.notify("notifications/message", {"level": "info", "data": seen})
    if call.arguments.get("fail"):
        await call.send({"id": call.id, "error": {"code": 1, "message": str(seen), "data": seen}})
        return call.stream.response
    return {"content": [{"type": "text", "text": json.dumps(seen)}], "structuredContent": seen}


@pytest.fixture
def upstream():
    """Its `urls` are the paths and queries that it got, as they were spelled."""

    async def note(request, seen):
        mock.urls.append(request.raw_path)

    with Upstream() as mock:
        mock.urls, mock.intercept, mock.tools["mirror"] = [], note, mirror
        yield mock
