"""Input of a million tiny parts is refused for little more memory than its own bytes take."""

import pytest

from tests.support.memory import allocating_under
from trunkline_common.base.errors import Failure
from trunkline_common.net.outbound import HttpResponse
from trunkline_control.manifest import document
from trunkline_gateway import inbound
from trunkline_runtime.process.framing import parse_line

ONES = b"1," * 2**21 + b"1"
OBJECTS = b"{}," * 2**20 + b"{}"
KEYS = b",".join(b'"%x":1' % number for number in range(2**19))
CALL = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":%b}'
REQUESTS = {
    "batch": (b"[%b]" % ONES, "invalid_message"),
    "batch with NaN": (b"[NaN,%b]" % ONES, "invalid_message"),
    "batch in a batch": (b"[[%b]]" % OBJECTS, "invalid_message"),
    "keys": (b"{%b}" % KEYS, "invalid_message"),
    "params": (CALL % b"{%b}" % KEYS, "invalid_message"),
    "meta": (CALL % b'{"_meta":{%b}}' % KEYS, "invalid_message"),
    "version": (CALL % b'{"_meta":{"io.modelcontextprotocol/protocolVersion":[%b]}}' % OBJECTS, "invalid_message"),
    "method": (b'{"jsonrpc":"2.0","method":[%b]}' % OBJECTS, "invalid_message"),
    "jsonrpc": (b'{"method":"a","jsonrpc":[%b]}' % OBJECTS, "invalid_message"),
    "cut short": (b'{"params":[%b' % OBJECTS, "malformed_json"),
    "nesting": (b"[" * 2**22, "message_too_deep"),
    "brackets in texts": (b'{"a":[%b]}' % (b'"[[",' * 2**20 + b"1"), "invalid_message"),
}


@pytest.mark.parametrize("what", REQUESTS)
def test_a_request(what):
    body, reason = REQUESTS[what]
    with allocating_under(16), pytest.raises(Failure) as refused:
        inbound.split(body, None, 200)
    assert (refused.value.reason.name, refused.value.outcome) == (reason, "not_started")


@pytest.mark.parametrize("extra", [b"1", b"NaN"])
def test_arguments_of_any_number_of_values_pass_unread(extra):
    body = CALL % b'{"name":"a","arguments":{"b":[%b,%b]}}' % (extra, OBJECTS)
    with allocating_under(16):
        assert inbound.split(body, None, 200).raw == body


@pytest.mark.parametrize("line", [b'["jsonrpc",%b]' % ONES, b'{"jsonrpc":"2.0",%b}' % KEYS], ids=["batch", "keys"])
def test_a_line_of_a_stdio_server(line):
    with allocating_under(16):
        assert parse_line(line)[1] == []


def test_an_answer_of_an_api():
    answer = HttpResponse(200, {}, b'{"a":[%b]}' % OBJECTS)
    with allocating_under(16):
        assert answer.fields() == {}


def test_a_long_merge_list_reads_each_key_a_few_times(monkeypatch):
    copied = 0

    class Counting(dict):
        def __or__(self, other):
            nonlocal copied
            copied += len(self) + len(other)
            return super().__or__(other)

    read = document._YamlReader._mapping
    monkeypatch.setattr(document._YamlReader, "_mapping", lambda *arguments: Counting(read(*arguments)))
    text = "<<: [{a: 1, b: 1}, {b: 2, c: 2}, " + ",".join(f"{{k{n}: 1}}" for n in range(2000)) + "]\na: 0"
    data = document.ManifestDocument(text, {}.get).data
    assert (data["a"], data["b"], data["c"], len(data)) == (0, 1, 2, 2003)
    assert copied < 10_000
