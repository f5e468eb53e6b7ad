"""What a call leaves behind: audit events, metrics and logs, and nothing readable besides."""

import base64
import json
import secrets

from testbed.wait import eventually
from tests.support.folder import Folder
from tests.support.mcp_client import MODERN
from tests.support.topics import read_topics


async def test_each_call_leaves_one_audit_event_with_its_outcome(deployment, upstream, tag):
    folder = Folder(deployment, servers={"mock": upstream.spec})
    async with folder.client("mock", MODERN) as client:
        for tool in ("echo", "fail", "unknown", "drop"):
            await client.call(tool, {"text": tag})
    async with folder.client("mock", MODERN, token=deployment.token()) as client:
        await client.call("hold")

    def events():
        filters = {"tenant": folder.tenant, "type": "trunkline.call"}
        found = deployment.api.get("/orgs/acme/audit", params=filters).json()["items"]
        return len(found) >= 5 and found

    found = await eventually(events, "the audit events")
    assert tag not in json.dumps(found)
    caller = f"app:{folder.app}"
    outcomes = sorted((event["principal"], event["target"], event["outcome"]) for event in found)
    assert outcomes == sorted(
        [(caller, "mock", outcome) for outcome in ("ok", "tool_error", "error", "failed")]
        + [("app:root", "mock", "refused")]
    )


async def test_the_audit_topic_has_a_plain_cloudevent_for_a_call(cluster, upstream):
    folder = Folder(cluster, servers={"mock": upstream.spec})
    trace_id = secrets.token_hex(16)
    async with folder.client("mock", MODERN) as client:
        await client.call("echo", headers={"traceparent": f"00-{trace_id}-{'1' * 16}-01"})

    async def events():
        records = (await read_topics(cluster, "audit"))["audit"]
        return [json.loads(record.value) for record in records if trace_id.encode() in record.value]

    [event] = await eventually(events, "the audit record")
    assert (event["specversion"], event["type"]) == ("1.0", "trunkline.call")
    expected = {"org": "acme", "tenant": folder.tenant, "action": "tools/call", "target": "mock", "name": "echo"}
    assert expected.items() <= event["data"].items()


async def test_nothing_private_is_readable_on_the_bus_or_in_a_log(cluster, upstream, tag):
    key = secrets.token_hex(16)
    folder = Folder(cluster, servers={"mock": upstream.spec | {"headers": {"X-Api-Key": key}}})
    async with folder.client("mock") as client:
        for text in (tag, tag * 20_000):
            assert (await client.call("echo", {"text": text})).text == text
        await client.call("drop", {"text": tag})
    topics = await read_topics(cluster)
    assert all(topics[name] for name in ("calls", "proxy", "replies", "bodies", "presence"))
    private = [tag, key, folder.token.rpartition(".")[2], upstream.executions[0].session, cluster.secret]
    spellings = [text.encode() for text in private] + [base64.b64encode(tag.encode())[:24]]
    places = {"logs": cluster.logs().encode()} | {
        name: b"".join(repr((record.key, record.headers)).encode() + record.value for record in records)
        for name, records in topics.items()
    }
    assert [(name, text) for name, content in places.items() for text in spellings if text in content] == []


async def test_a_failure_is_logged_as_json_under_its_trace_id(deployment, folder):
    async with folder.client("mock", MODERN) as client:
        trace_id = (await client.call("drop")).error["data"]["traceId"]

    def logged():
        records = [record for replica in deployment.replicas for record in replica.records()]
        return [record for record in records if record.get("trace_id") == trace_id]

    assert "upstream_lost" in json.dumps(await eventually(logged, "a log line"))


async def test_calls_are_counted_and_timed(deployment, folder):
    def counts():
        return [
            deployment.metric("trunkline_gateway_requests_total", method="tools/call", status="200", reason=""),
            deployment.metric("trunkline_gateway_requests_total", reason="upstream_lost"),
            deployment.metric("trunkline_gateway_request_seconds_count", method="tools/call"),
        ]

    before = counts()
    async with folder.client("mock", MODERN) as client:
        for tool in ("echo", "echo", "drop"):
            await client.call(tool)
    await eventually(lambda: [now - then for now, then in zip(counts(), before, strict=True)] == [2, 1, 3], timeout=10)


def test_health_and_metrics_are_on_the_admin_port_only(deployment):
    for path in ("/healthz", "/readyz", "/metrics"):
        assert {deployment.http.get(replica.admin_url + path).status_code for replica in deployment.replicas} == {200}
        assert deployment.http.get(path).status_code == 404
