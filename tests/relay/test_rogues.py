"""Runtimes that break the protocol, beside one that keeps to it."""

import asyncio
import contextlib
import secrets

import pytest

from tests.support.checks import assert_failure, assert_works
from tests.support.mcp_client import MODERN
from tests.support.upstream import Upstream
from trunkline_runtime.tunnel import frames
from trunkline_runtime.tunnel.frames import Frame, FrameType, Goodbye, Hello, Ping, ResponseHead
from trunkline_runtime.tunnel.link import SocketClosed
from trunkline_runtime.tunnel.sockets import dial

from .sites import Site


def part(stream, head, body=b"", last=False):
    return [frame.encode() for frame in frames.cut(stream, head, body, last=last)]


MISDEEDS = {
    "garbage": (lambda stream: [b"\xffgarbage"], "not a frame"),
    "not JSON-RPC": (lambda stream: part(stream, ResponseHead(), b"<html>", last=True), "not JSON-RPC"),
    "another stream": (lambda stream: part(stream + 1, ResponseHead(), b"{}", last=True), "not its own"),
    "another id": (lambda stream: part(stream, ResponseHead(), b'{"id":"x","result":{}}', last=True), "not its own"),
    "a session with a line break": (
        lambda stream: part(stream, ResponseHead(200, "a\nb"), last=True),
        "malformed head",
    ),
    "a flood of pings": (lambda stream: [frames.notice_frame(Ping()).encode()] * 1000, "flood"),
    "beyond its credit": (lambda stream: [Frame(FrameType.MORE, stream, b"x" * 600_000).encode()], "credit"),
    "a flood of credit": (lambda stream: [frames.credit_frame(stream, 1).encode()] * 100, "credit"),
    "a frame over 1 MiB": (lambda stream: [b"\x01" * (frames.MAX_FRAME + 1)], "closed"),
}


@pytest.fixture(scope="module")
def site(up, tmp_path_factory):
    with Site(up, tmp_path_factory.mktemp("site")) as site, Upstream() as site.upstream:
        site.runtime = site.run("honest", {"url": site.upstream.url})
        site.credential = up.token(site.operator)
        yield site


@contextlib.asynccontextmanager
async def greeted(site, slug, token=None, **hello):
    """A bare socket, and the relay's answer to its greeting."""
    params = {"tenant": site.tenant, "folder": site.key, "slug": slug}
    usual = {"version": frames.VERSION, "kind": "runtime", "key": secrets.token_hex(16), "params": params}
    async with dial(site.deployment.url + frames.PATH, token or site.credential, direct=True) as socket:
        with contextlib.suppress(SocketClosed):
            await socket.send(frames.notice_frame(Hello(**usual | hello)).encode())
        yield socket, frames.notice_of(Frame.decode(await socket.receive()))


async def next_request(socket):
    while (frame := Frame.decode(await socket.receive())).type is not FrameType.LAST:
        pass
    return frame


async def farewell(socket):
    while True:
        frame = Frame.decode(await socket.receive())
        if frame.type is FrameType.NOTICE and isinstance(notice := frames.notice_of(frame), Goodbye):
            return notice


@pytest.mark.parametrize("misdeed", MISDEEDS)
async def test_a_runtime_that_misbehaves_is_dropped_and_nobody_else_notices(site, misdeed, tag):
    misbehave, cause = MISDEEDS[misdeed]
    async with (
        greeted(site, "rogue") as (socket, _),
        site.client("rogue", MODERN) as victim,
        site.client("honest") as other,
    ):
        held = await other.call("hold", {"tag": tag}, meta={"progressToken": 1}, stream=True)
        call = asyncio.create_task(victim.call("echo"))
        stream = (await next_request(socket)).stream
        with contextlib.suppress(SocketClosed):
            for data in misbehave(stream):
                await socket.send(data)
        reply = await call
        assert_failure(reply, "tunnel_lost", "unknown")
        assert cause in reply.error["message"]
        with pytest.raises(SocketClosed):
            while True:
                await socket.receive()
        site.upstream.release(tag)
        assert (await held.read()).text == tag
    assert site.runtime.log.count("Serving ") == 1


async def test_a_runtime_cannot_invent_a_reason_or_a_verdict_on_the_callers_token(site):
    async with greeted(site, "liar") as (socket, _), site.client("liar", MODERN) as client:
        for head in (ResponseHead(401), frames.FailureHead("made_up", 401, 1, "No.", "unknown")):
            call = asyncio.create_task(client.call("echo"))
            await socket.send(*part((await next_request(socket)).stream, head, last=True))
            assert_failure(await call, "upstream_bad_reply", "unknown", 502)


async def test_only_the_same_credential_and_key_take_a_tunnels_place(up, site):
    key = secrets.token_hex(16)
    async with greeted(site, "twice", key=key) as (older, first):
        async with greeted(site, "twice", up.token(), key=key) as (_, strangers):
            assert strangers.id != first.id
        async with greeted(site, "twice", key=key) as (_, second):
            assert second.id == first.id
            assert (await farewell(older)).reason == "tunnel_replaced"


async def test_a_tunnel_cannot_pass_to_another_identity(up, site):
    async with greeted(site, "mine") as (socket, _):
        await socket.send(frames.notice_frame(frames.Token(up.token())).encode())
        assert (await farewell(socket)).reason == "token_invalid"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"token": "forged"}, "token_invalid"),
        ({"version": 99}, "tunnel_refused"),
        ({"kind": "..service"}, "tunnel_refused"),
        ({"params": {"slug": 1}}, "tunnel_refused"),
        ({"key": "short"}, "tunnel_violation"),
    ],
)
async def test_a_bad_greeting_is_refused_with_its_reason(site, options, reason):
    async with greeted(site, "refused", **options) as (_, answer):
        assert answer.reason == reason
    async with site.client("honest") as client:
        await assert_works(client)


async def test_the_paths_for_other_services_are_closed_to_tokens(up):
    token = up.token()
    assert up.http.get("/relay_/internal/tunnels", headers={"authorization": f"Bearer {token}"}).status_code == 404
    with pytest.raises(SocketClosed, match="403"):
        async with dial(f"{up.url}/relay_/internal/link", token, direct=True):
            pass
