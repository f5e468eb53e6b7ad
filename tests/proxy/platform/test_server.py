"""What a platform server does whatever its targets are: lists, changes, rights and the protocol's edges."""

import json

import pytest

from tests.jobs.hosting import Hosting
from tests.support.mcp_client import META, MODERN

from .conftest import FUNCTIONS, samples, tools_for


async def names(client):
    return [tool["name"] for tool in (await client.request("tools/list")).result["tools"]]


def with_schema(deployment, schema):
    """A folder whose tool `check` has this input schema, and answers with nothing."""
    entry = {"filePath": "check", "function": "main.py:check", "input": {"type": "object", **schema}}
    folder = Hosting(deployment)
    folder.publish({"main.py": "def check(value): pass", "entry-points.json": json.dumps({"entryPoints": [entry]})})
    folder.apply(
        processes={"check": {"package": "app"}}, servers={"tools": {"type": "platform", "tools": tools_for("check")}}
    )
    return folder


async def test_tools_are_described_by_their_artifacts(folder, version):
    async with folder.client("tools", version) as client:
        tools = (await client.request("tools/list")).result["tools"]
    assert [tool["name"] for tool in tools] == sorted(FUNCTIONS)
    add = tools[0]
    assert add["description"] == "Add two numbers: <b>exactly</b>."
    assert (add["inputSchema"]["required"], add["inputSchema"]["properties"]["b"]["default"]) == (["a"], 1)
    assert add["outputSchema"]["properties"]["result"]["type"] == "integer"


async def test_a_long_list_is_paged(local, version):
    declared = {f"t{number:03}": {"process": "add"} for number in range(450)}
    local.apply(servers={"many": {"type": "platform", "tools": declared}})
    pages, params = [], {}
    async with local.client("many", version) as client:
        while not pages or params["cursor"]:
            result = (await client.request("tools/list", params)).result
            pages.append([tool["name"] for tool in result["tools"]])
            params = {"cursor": result.get("nextCursor")}
        refusals = [await client.request("tools/list", {"cursor": cursor}) for cursor in ("made up", "é", 5)]
    assert list(map(len, pages)) == [200, 200, 50] and [name for page in pages for name in page] == list(declared)
    assert [refusal.error["code"] for refusal in refusals] == [-32602] * 3


async def test_listeners_hear_of_each_change_to_their_tools(deployment, version):
    def server(**add):
        return {"tools": {"type": "platform", "tools": {"add": {"process": "add", **add}}}}

    folder = Hosting(deployment, processes={"add": {"package": "samples"}}, servers=server())
    async with folder.client("tools", version) as client:
        if client.modern:
            wanted = {"notifications": {"toolsListChanged": True, "promptsListChanged": True}}
            stream = await client.request("subscriptions/listen", wanted, id="heard", stream=True)
            assert (await stream.next_message())["params"]["notifications"] == {"toolsListChanged": True}
        else:
            stream = await client.get()
        assert await names(client) == []
        for change, expected in [
            (lambda: folder.upload(samples()).raise_for_status(), ["add"]),
            (lambda: folder.apply(servers=server(enabled=False)), []),
        ]:
            change()
            heard = await stream.next_message()
            assert heard["method"] == "notifications/tools/list_changed"
            assert not client.modern or heard["params"]["_meta"] == {META + "subscriptionId": "heard"}
            deployment.settle()
            assert await names(client) == expected
        assert (await client.call("add", {"a": 1})).error["code"] == -32602


async def test_a_target_needs_rights_in_its_own_folder(up):
    folder = Hosting(up, "Automation User")
    tenant = {"folders": {"Vault": {"processes": {"add": {"package": "samples"}}}}}
    up.apply({"tenants": {folder.tenant: tenant}})
    up.api.post(f"{folder.tenant_path}/packages", content=samples()).raise_for_status()
    tool = {"process": "add", "folder": "Vault", "description": "Sums"}
    folder.apply(servers={"tools": {"type": "platform", "tools": {"sum": tool}}})

    def grant(role):
        up.apply({"tenants": {folder.tenant: {"folders": {"Vault": {"roles": {role: [f"app:{folder.app}"]}}}}}})

    async with folder.client("tools", MODERN) as client:
        refused = await client.call("sum", {})
        assert (await names(client), refused.reason, refused.outcome) == ([], "forbidden", "not_started")
        grant("Folder Administrator")  # it may see processes but not start them
        assert (await client.request("tools/list")).result["tools"][0]["description"] == "Sums"
        assert "Jobs.Create" in (await client.call("sum", {"a": 1})).error["message"]
        grant("Automation User")
        assert (await client.call("sum", {"a": 1})).result["structuredContent"] == {"result": 2}
        client.token = up.token(folder.app, "OR.Execution")
        assert await names(client) == ["sum"]
        narrow = await client.call("sum", {"a": 1})
        assert narrow.reason == "insufficient_scope"
        assert 'scope="OR.Execution OR.Jobs"' in narrow.headers["www-authenticate"]


async def test_a_call_says_what_its_process_lacks(local):
    local.apply(
        processes={"unpublished": {"package": "absent"}, "undecided": {"package": "samples"}},
        servers={"lacking": {"type": "platform", "tools": tools_for("unpublished", "undecided")}},
    )
    async with local.client("lacking") as client:
        assert await names(client) == []
        assert (await client.call("unpublished")).reason == "package_missing"
        assert "one of: add, " in (await client.call("undecided")).error["message"]


async def test_the_protocols_refusals(local):
    async with local.client("tools", MODERN) as client:
        order = {"folder": ["acme", local.tenant, "Shared"], "process": "add", "arguments": {"a": 1}}
        internal = await client.request("processes/run", order)
        listed = await client.request("tools/call", {"name": "add", "arguments": [1]})
    async with local.client("tools", "2099-01-01") as client:
        future = await client.request("server/discover")
    assert (internal.status, internal.error["code"], listed.error["code"]) == (404, -32601, -32602)
    assert (future.error["code"], future.error["data"]["supported"][0]) == (-32022, MODERN)


@pytest.mark.parametrize(
    ("tools", "complaint"),
    [
        ({"t": {"process": "absent"}}, "no process named absent"),
        ({"t": {"process": "add", "folder": "Elsewhere"}}, "no folder Elsewhere"),
        ({"t": {"activity": "absent.get"}}, "no connector named absent"),
        ({"t": {"process": "add", "apiWorkflow": "add"}}, "exactly one of"),
        ({"t*": {"process": "add"}}, "goes with an activity"),
        ({"a b": {"process": "add"}}, "up to 64 letters"),
        ({"cancel_process": {"process": "add"}}, "the server adds"),
    ],
)
def test_a_bad_tool_is_refused_when_it_is_declared(local, tools, complaint):
    response = local.api.put(f"{local.path}/servers/bad", json={"type": "platform", "tools": tools})
    assert response.status_code == 422 and complaint in response.text


async def test_a_pattern_that_backtracks_is_matched_in_linear_time(up):
    slow = "^(a+)+$"
    word = {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": slow}
    schema = {"properties": {"word": word}, "patternProperties": {slow: {}}, "additionalProperties": False}
    async with with_schema(up, schema).client("tools") as client:
        reply = await client.call("check", {"word": "a" * 60 + "!", "a" * 60 + "!": 1, "aaa": 1})
    assert "word: 'aaa" in reply.text and "a!: is not a known field" in reply.text and reply.text.count(";") == 1


@pytest.mark.parametrize("levels", [0, 40], ids=["endless", "exponential"])
async def test_a_schema_that_cannot_be_checked_is_given_up_on(up, levels):
    defs = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    schema = {"$defs": defs | {f"d{levels}": {} if levels else {"$ref": "#"}}, "$ref": "#/$defs/d0"}
    async with with_schema(up, schema).client("tools") as client:
        reply = await client.call("check")
    assert (reply.reason, reply.outcome) == ("schema_unusable", "not_started")
