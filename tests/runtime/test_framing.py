import asyncio
import itertools
import json
from unittest.mock import AsyncMock, Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trunkline_common.protocol.message import Message
from trunkline_runtime.process.framing import LineSplitter, parse_line
from trunkline_runtime.process.launcher import ProcessLimits
from trunkline_runtime.process.lifetime import Lifetime
from trunkline_runtime.rpc import CANCELLED, LOG, PROGRESS, SUBSCRIPTION_KEY, NullStream
from trunkline_runtime.stdio.connection import StdioConnection

noise = st.binary(max_size=40).filter(lambda text: b"\n" not in text)
results = st.recursive(
    st.integers() | st.text(max_size=8), lambda inner: st.dictionaries(st.text(max_size=4), inner), max_leaves=5
)


def split(data, cuts, limit):
    splitter, edges = LineSplitter(limit), [0, *sorted(cuts), len(data)]
    lines = [line for start, end in itertools.pairwise(edges) for line in splitter.feed(data[start:end])]
    return lines, splitter.overflowed


@given(st.lists(st.text("ab\r", max_size=12)), st.lists(st.integers(0, 80)), st.integers(1, 12))
def test_lines_do_not_depend_on_how_the_bytes_arrive(texts, cuts, limit):
    whole = [text.encode().removesuffix(b"\r") for text in texts]
    data = "".join(text + "\n" for text in texts).encode()
    assert split(data, cuts, limit) == ([line[:limit] for line in whole if line], any(len(x) > limit for x in whole))


@given(st.lists(st.tuples(noise, noise, results), max_size=4), st.lists(st.integers(0, 400)), st.booleans())
def test_every_message_is_found_among_any_noise(parts, cuts, crlf):
    sent = [json.dumps({"jsonrpc": "2.0", "id": n, "result": part[2]}).encode() for n, part in enumerate(parts)]
    end = b"\r\n" if crlf else b"\n"
    data = b"".join(own + end + ahead + message + end for (own, ahead, _), message in zip(parts, sent, strict=True))
    lines, _ = split(data, cuts, 10**6)
    assert [message.raw.strip(b" \t\r") for line in lines for message in parse_line(line)[1]] == sent


@given(st.lists(st.sampled_from([b'{"jsonrpc"', b'"method"', b'"id"', b"\xff", *map(str.encode, ':,{}[]1"')])))
def test_no_line_raises(tokens):
    line = b"".join(tokens)
    text, messages = parse_line(line)
    assert messages or text == line


@pytest.mark.parametrize(
    "message", ['{"params": {}, "method": "ping", "jsonrpc": "2.0"}', '{ "jsonrpc": "2.0", "result": 1}']
)
@pytest.mark.parametrize("ahead", ["\ufeff", "\x1c", "\xa0", "50%\r", '{"id": 1, "level": "info"}'])
def test_a_message_is_found_behind_text_without_a_line_end(ahead, message):
    text, [found] = parse_line((ahead + message).encode())
    assert (text.decode(), found.raw.decode()) == (ahead, message)


def test_a_request_that_the_server_prints_for_debugging_is_only_text():
    line = b'received: {"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}'
    assert parse_line(line) == (line, [])


class Pipes:
    """A `Process` whose output the test writes."""

    def __init__(self):
        self.stdin, self.stdout = Mock(drain=AsyncMock()), asyncio.StreamReader()
        self.log, self.stop = Mock(), AsyncMock()


WORDS = ["id", "method", "params", "result", "error", "_meta", "progressToken", "requestId", SUBSCRIPTION_KEY]
METHODS = [CANCELLED, LOG, PROGRESS, "roots/list", "notifications/tools/list_changed"]
ODD = [b"null", b"2", b"NaN", b"1e999", b"9" * 5000, b'"\xff"', b'"\\ud800"', b'{"\xff":1}', b"[" * 990 + b"]" * 990]


def objects(values):
    members = st.dictionaries(st.sampled_from(WORDS), values, max_size=4)
    return members.map(lambda found: b",".join(b'"%b":%b' % (key.encode(), value) for key, value in found.items()))


odd_values = st.recursive(st.sampled_from(ODD), lambda inner: objects(inner).map(b"{%b}".__mod__), max_leaves=6)
odd_lines = st.tuples(st.sampled_from(METHODS).map(str.encode), objects(odd_values)).map(
    b'{"jsonrpc":"2.0","method":"%b",%b}'.__mod__
) | objects(odd_values).map(b'{"jsonrpc":"2.0",%b}'.__mod__)


@given(st.lists(odd_lines | noise, max_size=5), st.booleans())
def test_nothing_that_a_server_writes_keeps_a_later_reply_from_its_call(lines, modern):
    async def exchange():
        pipes = Pipes()
        connection = StdioConnection(Lifetime(pipes, ProcessLimits()))
        connection.router.modern = modern
        request = Message.build(id="mine", method="tools/call", params={"_meta": {"progressToken": 1}})
        call = asyncio.create_task(connection.call(request, NullStream(), {}, None))
        await asyncio.sleep(0)
        pipes.stdout.feed_data(b"\n".join([*lines, b'{"jsonrpc":"2.0","id":1,"result":"right"}\n']))
        return await call

    assert asyncio.run(exchange()).raw == b'{"jsonrpc":"2.0","id":"mine","result":"right"}'


def test_an_endless_line_is_not_kept():
    splitter = LineSplitter(100)
    assert [line for _ in range(1000) for line in splitter.feed(b"x" * 64)] == [b"x" * 100]
    assert (splitter.overflowed, splitter.rest()) == (True, b"")
    assert splitter.feed(b"x\nnext\n") == [b"next"]


def test_a_batch_is_split_and_deep_nesting_is_only_text():
    assert [m.id for m in parse_line(b'[{"jsonrpc":"2.0","id":1,"result":{}},{"jsonrpc":"2.0","method":"a"}]')[1]] == [
        b"1",
        None,
    ]
    assert parse_line(b'{"jsonrpc":' + b"[" * 100_000)[1] == []
