"""The deciding function only: nothing here opens a connection."""

import pytest

from trunkline_common.net.egress import EgressRule

INTERNAL = (
    "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 224.0.0.1 255.255.255.255 "
    ":: ::1 fe80::1 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::ffff:7f00:1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1"
)


@pytest.mark.parametrize("address", INTERNAL.split())
def test_internal_addresses_are_refused(address):
    assert not EgressRule([]).allows_address(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8"])
def test_public_addresses_are_allowed(address):
    assert EgressRule([]).allows_address(address)


def test_a_listed_network_opens_only_itself():
    rule = EgressRule(["10.1.0.0/16"])
    assert [rule.allows_address(address) for address in ("10.1.2.3", "::ffff:10.1.2.3", "10.2.0.1")] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("host", "allowed"),
    [
        ("good.example", True),
        ("GOOD.example.", True),
        ("a.corp.example", True),
        ("good.example.evil.example", False),
        ("notgood.example", False),
        ("evilcorp.example", False),
    ],
)
def test_a_listed_name_is_matched_whole(host, allowed):
    assert EgressRule(["Good.example", "*.corp.example"]).allows_host(host) == allowed
