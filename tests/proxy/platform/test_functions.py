"""Functions as tools: each call is one job."""

import pytest

from testbed.wait import eventually
from tests.support.mcp_client import META, MODERN
from tests.support.official import official_client

from .conftest import SECRET, another_app, job_id


async def test_a_function_runs_as_one_recorded_job(folder, version):
    before = len(folder.jobs(server="add"))
    async with folder.client("tools", version) as client:
        reply = await client.call("add", {"a": 2**70})
    assert reply.result["structuredContent"] == {"result": 2**70 + 1}
    assert reply.text == f'{{"result":{2**70 + 1}}}'
    job = await folder.ended(job_id(reply))
    assert (job["ending"], job["exitCode"], job["caller"]) == ("exited", 0, f"app:{folder.app}")
    assert len(folder.jobs(server="add")) == before + 1


async def test_the_official_client_accepts_each_shape_of_output(local):
    trip = {
        "stops": [{"town": "Åre", "day": "2026-01-05"}],
        "size": "large",
        "home": {"town": "x", "day": "2026-01-11"},
    }
    async with official_client(local.url("tools"), local.token) as client:
        planned = await client.call_tool("plan", trip)
        empty = await client.call_tool("plan", {"stops": []})
        deep = await client.call_tool("depth", {"children": [{}, {"children": [{}]}]})
        nothing = await client.call_tool("nothing")
    assert planned.structured_content == {"weekdays": [0, 6], "size": "large", "last": trip["home"]}
    assert empty.structured_content == {"weekdays": [], "size": "small", "last": None}
    assert (deep.structured_content, nothing.structured_content) == ({"result": 3}, {})


async def test_progress_rises_and_the_log_has_no_secret(folder, version):
    meta = {"progressToken": "p"} | ({META + "logLevel": "warning"} if version == MODERN else {})
    async with folder.client("tools", version) as client:
        reply = await client.call("count", {"to": 2}, meta=meta)
    logged, *progress = [message["params"] for message in reply.messages[:-1]]
    assert progress == [{"progressToken": "p", "progress": n, "total": 2, "message": f"at {n}"} for n in (1, 2)]
    assert logged["level"] == "warning" and logged["data"].startswith("counting with ")
    log = await folder.log_with(job_id(reply), "WARNING counting with ")
    assert SECRET not in log + logged["data"]


async def test_log_records_go_only_to_a_caller_who_may_read_logs(local, version):
    async with local.client("tools", version, token=another_app(local, "Automation User", "user")) as client:
        reply = await client.call("count", {"to": 1}, meta={META + "logLevel": "debug"})
    assert len(reply.messages) == 1 and reply.result["structuredContent"] == {"counted": 1}


async def test_an_exception_is_a_tool_error_without_secrets(local):
    async with local.client("tools") as client:
        reply = await client.call("misbehave", {"how": "raise"})
    assert reply.result["isError"] and reply.text.startswith("ValueError: refused ")
    assert SECRET not in reply.text and "eyJ" not in reply.text
    assert "in misbehave" in await local.log_with(job_id(reply), "ValueError")
    assert (await local.ended(job_id(reply)))["exitCode"] == 1


async def test_what_a_function_prints_is_log_and_never_its_answer(local):
    async with local.client("tools") as client:
        reply = await client.call("misbehave", {"how": "noise"})
    assert reply.result["structuredContent"] == {"result": 7}
    assert '{"output"' in await local.log_with(job_id(reply), "from a child")


async def test_output_that_misses_its_schema_is_shown_as_a_tool_error(local):
    async with local.client("tools") as client:
        reply = await client.call("misbehave", {"how": "a word"})
    assert reply.result["isError"] and "result: 'a word' is not of type 'integer'" in reply.text


async def test_a_process_that_dies_ends_the_call_with_its_reason(folder):
    async with folder.client("tools", MODERN) as client:
        reply = await client.call("misbehave", {"how": "exit"})
    assert (reply.reason, reply.outcome, reply.error["data"]["exitCode"]) == ("server_exited", "unknown", 3)


async def test_output_past_the_limit_is_refused(local):
    async with local.client("tools") as client:
        reply = await client.call("misbehave", {"how": "flood"})
    assert (reply.reason, reply.outcome) == ("reply_too_large", "unknown") and "8 MiB" in reply.error["message"]


async def started(folder, client):
    reply = await client.call("count", {"to": 1, "then_wait": 600}, meta={"progressToken": 1}, stream=True)
    while (await reply.next_message())["method"] != "notifications/progress":
        pass
    (job,) = await eventually(lambda: folder.jobs(server="count", state="running"), "its record")
    return reply, job["id"]


async def test_cancelling_the_call_ends_the_job(folder, version):
    async with folder.client("tools", version) as client:
        reply, job = await started(folder, client)
        if client.modern:
            reply.close()
        else:
            await client.notify("notifications/cancelled", {"requestId": 2})
        assert (await folder.ended(job))["ending"] == "closed"


async def test_stopping_the_job_ends_the_call(local):
    async with local.client("tools") as client:
        reply, job = await started(local, client)
        local.api.post(f"{local.path}/jobs/{job}/stop").raise_for_status()
        await reply.read()
    assert (reply.reason, reply.outcome) == ("job_ended", "unknown")


async def test_a_process_ends_at_its_timeout(local):
    local.apply(
        processes={"brief": {"package": "samples", "entry": "count", "timeout": "300ms"}},
        servers={"brief": {"type": "platform", "tools": {"count": {"process": "brief"}}}},
    )
    async with local.client("brief") as client:
        reply = await client.call("count", {"to": 1, "then_wait": 600})
    assert (reply.reason, reply.outcome) == ("job_timeout", "unknown")
    assert (await local.ended(reply.error["data"]["jobId"]))["ending"] == "job_limit"


@pytest.mark.parametrize(
    ("tool", "arguments", "complaint"),
    [
        ("add", {}, "a: is required"),
        ("add", {"a": "1"}, "a: '1' is not of type 'integer'"),
        ("add", {"a": 1, "c": 2}, "c: is not a known field"),
        ("plan", {"stops": [{"town": 5, "day": "2026-01-01"}]}, "stops[0].town: 5 is not of type 'string'"),
        ("plan", {"stops": [], "home": {"town": "x"}}, "home.day: is required"),
        ("plan", {"stops": [{"town": "x", "day": "31/01/2026"}]}, "stops[0].day: '31/01/2026' is not a 'date'"),
        ("plan", {"stops": [], "size": "x" * 300_000}, "is not one of ['small', 'large']"),
    ],
    ids=["missing", "type", "unknown", "nested", "optional", "date", "huge"],
)
async def test_bad_arguments_name_the_field_and_start_nothing(local, tool, arguments, complaint):
    before = local.deployment.metric("trunkline_executor_calls_total", service="jobs")
    async with local.client("tools", MODERN) as client:
        reply = await client.call(tool, arguments)
    assert reply.result["isError"] and complaint in reply.text and len(reply.text) < 500
    assert local.deployment.metric("trunkline_executor_calls_total", service="jobs") == before


async def test_large_arguments_and_output_cross_the_bus(clustered):
    home = {"town": "x" * 2**20, "day": "2026-01-11"}
    async with clustered.client("tools") as client:
        reply = await client.call("plan", {"stops": [home]})
    assert reply.result["structuredContent"]["last"] == home
