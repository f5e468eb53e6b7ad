"""The functions that decide where a job may connect, and the parser of its DNS queries."""

import random
from ipaddress import ip_address

import pytest

from trunkline_jobs.local.host import find_programs
from trunkline_jobs.local.network import origins
from trunkline_jobs.local.network.dns import Query
from trunkline_jobs.local.network.policy import NetworkPolicy, Origin

QUERY = b"id\1\0\0\1\0\0\0\0\0\0\3API\7example\0\0\1\0\1"


@pytest.mark.parametrize(
    ("operator", "job", "address", "name", "allowed"),
    [
        ([], None, "11.0.0.1", None, True),
        ([], None, "169.254.169.254", None, False),
        ([], None, "64:ff9b::a00:1", None, False),
        ([], None, "::ffff:127.0.0.1", None, False),
        (["10.0.0.0/8"], None, "10.0.0.1", None, True),
        (["*.corp.example"], None, "10.0.0.1", "a.corp.example", True),
        (["*.corp.example"], None, "10.0.0.1", "corp.example.org", False),
        (["*", "0.0.0.0/0", "::/0"], None, "127.0.0.1", "localhost", False),
        (["*", "0.0.0.0/0", "::/0"], None, "::1", "localhost", False),
        (["*", "0.0.0.0/0", "::/0"], None, "0.0.0.0", "a.example", False),
        (["127.0.0.1"], None, "127.0.0.1", None, True),
        (["127.0.0.1"], None, "127.0.0.2", None, False),
        (["db"], None, "127.0.1.1", "db", True),
        ([], [], "11.0.0.1", "a.example", False),
        ([], ["A.example."], "11.0.0.1", "a.example", True),
        ([], ["a.example"], "11.0.0.1", "b.example", False),
        ([], ["a.example", "10.0.0.0/8"], "10.0.0.1", "a.example", False),
        (["10.0.0.0/8"], ["10.1.0.0/16"], "10.2.0.1", None, False),
    ],
)
def test_the_operator_and_the_server_must_both_allow_a_destination(operator, job, address, name, allowed):
    assert NetworkPolicy(operator, job).allows(ip_address(address), 443, [name] if name else []) is allowed


@pytest.mark.parametrize(
    ("given", "with_no_network"),
    [
        ({"indexes": [Origin("https", "host", 81)]}, False),
        ({"proxies": [Origin("http", "host", 81)]}, True),
        ({"proxies": [Origin("socks5", "host", 81)]}, False),
        ({"platform": Origin("https", "host", 81)}, True),
    ],
)
@pytest.mark.parametrize("address", [ip_address("10.0.0.1"), ip_address("127.0.0.1")])
def test_indexes_proxies_and_the_platform_are_open_on_their_port(given, with_no_network, address):
    policy = NetworkPolicy([], **given)
    assert [policy.allows(address, port, ["host"]) for port in (81, 82, None)] == [True, False, False]
    assert not policy.allows(address, 81, ["other"])
    assert NetworkPolicy([], [], **given).allows(address, 81, ["host"]) is with_no_network


def test_indexes_and_proxies_are_read_from_the_environment():
    env = {"UV_INDEX": "a=https://u:p@One.example/x http://[fd00::1]:81", "https_proxy": "p:3128", "NO_PROXY": "n"}
    assert origins.proxies(env) == [("http", "p", 3128)]
    programs = find_programs([])
    defaults = set(origins.indexes({}, programs))
    assert len(defaults) == 1 + ("npm" in programs)
    assert set(origins.indexes(env, programs)) - defaults == {("https", "one.example", 443), ("http", "fd00::1", 81)}


def test_a_reply_has_the_question_and_the_addresses_of_its_type():
    query = Query.parse(QUERY)
    assert query.name == "api.example"
    assert query.reply([ip_address("::1"), ip_address("1.2.3.4")]) == (
        b"id\x81\x80\0\1\0\1\0\0\0\0" + QUERY[12:] + b"\xc0\x0c\0\1\0\1\0\0\0\x1e\0\4\1\2\3\4"
    )


def test_any_packet_is_a_query_or_is_dropped():
    chance, parsed = random.Random(1), 0
    for _ in range(5000):
        packet = bytearray(QUERY * 2)
        packet[chance.randrange(len(packet))] = chance.randrange(256)
        if query := Query.parse(bytes(packet[: chance.randrange(len(packet))])):
            parsed += 1
            assert Query.parse(query.reply()).name == query.name
    assert 1000 < parsed < 4000
