"""A remote server of one era with a client of the other. On Kafka, each answer goes to another gateway."""

import pytest
from mcp.types import ElicitResult

from testbed.wait import eventually
from tests.support.checks import assert_failure
from tests.support.folder import Folder
from tests.support.mcp_client import LEGACY, META, MODERN
from tests.support.official import official_client
from tests.support.upstream import Upstream

CAPABILITIES = {"elicitation": {}, "sampling": {}, "roots": {}}
QUESTIONS = ["elicitation/create", "sampling/createMessage", "roots/list"]


async def relay(call):
    """Asks `method` of the client, and returns the `word` of its answer."""
    method, params = call.arguments["method"], {"message": "Say a word"}
    if not call.modern:
        return (await call.ask(method, params))["result"]["word"]
    if call.params.get("requestState") == "asked":
        return call.params["inputResponses"]["it"]["word"]
    requests = {"it": {"method": method, "params": params}}
    return {"resultType": "input_required", "inputRequests": requests, "requestState": "asked"}


async def log(call):
    await call.notify("notifications/message", {"level": "error", "data": "oh dear"})
    return "logged"


class Pair:
    """A server that speaks only `era`, and clients that speak only the other."""

    def __init__(self, deployment, upstream, era):
        self.upstream, self.version = upstream, LEGACY if era == MODERN else MODERN
        upstream.tools |= {"relay": relay, "log": log}
        self.folder = Folder(deployment, servers={"mock": upstream.spec})
        self._first, *_, last = 2 * deployment.replicas_of("gateway")
        self.elsewhere = self.folder.url("mock", last)

    def client(self, **options):
        return self.folder.client("mock", self.version, via=self._first, capabilities=CAPABILITIES, **options)


@pytest.fixture(scope="module")
def old_server(deployment):
    with Upstream([LEGACY]) as upstream:
        yield Pair(deployment, upstream, LEGACY)


@pytest.fixture(scope="module")
def new_server(deployment):
    with Upstream([MODERN]) as upstream:
        yield Pair(deployment, upstream, MODERN)


@pytest.fixture(params=["old server", "new server"])
def pair(request, old_server, new_server):
    return old_server if request.param == "old server" else new_server


async def test_a_modern_call_to_a_server_that_demands_a_session_shows_no_session(old_server, tag):
    async with old_server.client() as client:
        reply = await client.call("echo", {"text": "hi", "tag": tag})
        found = (await client.request("server/discover")).result
    assert (reply.text, reply.result["resultType"], reply.headers.get("mcp-session-id")) == ("hi", "complete", None)
    assert (found["supportedVersions"], found["_meta"][META + "serverInfo"]["name"]) == ([MODERN], "mock-upstream")
    [run] = old_server.upstream.runs(tag)
    assert run.session in old_server.upstream.sessions
    assert not [key for key in run.meta if key.startswith(META)]


async def test_a_server_that_forgets_its_session_is_greeted_again(old_server, tag):
    async with old_server.client() as client:
        await client.call("echo")
        old_server.upstream.sessions.clear()
        assert (await client.call("echo", {"text": "hi", "tag": tag})).text == "hi"
    assert len(old_server.upstream.runs(tag)) == 1


async def test_a_legacy_client_has_a_session_that_the_server_knows_nothing_of(new_server, tag):
    async with new_server.client() as client:
        assert (client.server["protocolVersion"], client.server["serverInfo"]["name"]) == (LEGACY, "mock-upstream")
        reply = await client.call("echo", {"text": "hi", "tag": tag}, url=new_server.elsewhere)
        assert reply.result == {"content": [{"type": "text", "text": "hi"}]}
        assert (await client.request("ping")).result == {}
        assert (await client.delete()).status == 200
        assert_failure(await client.call("echo"), "session_not_found", status=404)
    [run] = new_server.upstream.runs(tag)
    assert (run.session, run.headers["mcp-name"], run.meta[META + "clientCapabilities"]) == (None, "echo", CAPABILITIES)


@pytest.mark.parametrize("method", QUESTIONS)
async def test_an_old_servers_question_is_answered_by_a_retry(old_server, method, tag):
    arguments = {"method": method, "tag": tag}
    async with old_server.client() as client:
        asked = (await client.call("relay", arguments)).result
        [(key, question)] = asked["inputRequests"].items()
        assert (asked["resultType"], question["method"]) == ("input_required", method)
        answers = {"requestState": asked["requestState"], "inputResponses": {key: {"word": "blue"}}}
        assert (await client.call("relay", arguments, params=answers, url=old_server.elsewhere)).text == "blue"
        assert (await client.call("relay", arguments, params=answers)).error["code"] == -32602
    assert len(old_server.upstream.runs(tag)) == 1


@pytest.mark.parametrize("method", QUESTIONS)
async def test_a_new_servers_question_arrives_on_the_open_stream(new_server, method):
    async with new_server.client() as client:
        reply = await client.call("relay", {"method": method}, stream=True)
        question = await reply.next_message()
        assert (question["method"], question["params"]) == (method, {"message": "Say a word"})
        assert (await client.answer(question, {"word": "blue"}, url=new_server.elsewhere)).status == 202
        assert (await reply.read()).text == "blue"


async def test_the_official_client_completes_an_elicitation(pair):
    async def answer(*_):
        return ElicitResult(action="accept", content={"colour": "teal"})

    options = {"mode": "auto" if pair.version == MODERN else "legacy", "elicitation_callback": answer}
    async with official_client(pair.folder.url("mock"), pair.folder.token, **options) as client:
        assert client.protocol_version == pair.version
        assert (await client.call_tool("ask", {})).content[0].text == "teal"


async def test_logs_and_progress_come_with_their_call(pair):
    async with pair.client() as client:
        logged = await client.call("log", meta={META + "logLevel": "info"} if client.modern else None)
        stepped = await client.call("progress", {"steps": 2}, meta={"progressToken": "mine"})
    assert [message["params"]["data"] for message in logged.messages[:-1]] == ["oh dear"]
    assert [message["params"]["progressToken"] for message in stepped.messages[:-1]] == ["mine", "mine"]


async def test_a_cancellation_reaches_the_server(pair, tag):
    async with pair.client() as client:
        reply = await client.call("hold", {"tag": tag}, id="held", meta={"progressToken": 1}, stream=True)
        await reply.next_message()
        if client.modern:
            reply.close()
        else:
            await client.notify("notifications/cancelled", {"requestId": "held"}, url=pair.elsewhere)
        [run] = pair.upstream.runs(tag)
        await eventually(lambda: run.cancelled, "the server to cancel the call")


async def test_a_change_reaches_a_listening_client(pair):
    async with pair.client() as client:
        if client.modern:
            wanted = {"notifications": {"toolsListChanged": True}}
            stream = await client.request("subscriptions/listen", wanted, id="ear", stream=True)
            assert (await stream.next_message())["method"] == "notifications/subscriptions/acknowledged"
        else:
            stream = await client.get()
        await pair.upstream.broadcast("notifications/tools/list_changed")
        change = await stream.next_message()
    assert change["method"] == "notifications/tools/list_changed"
    assert change["params"] == ({"_meta": {META + "subscriptionId": "ear"}} if client.modern else {})
