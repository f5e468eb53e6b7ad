"""The functions that judge addresses. Nothing here is dialled."""

import pytest

from trunkline_auth.browser import local_path
from trunkline_auth.clients.documents import url_problem
from trunkline_auth.throttling import client_address
from trunkline_common.model.redirect_uris import callback_problem, is_registered

INTERNAL = [
    "10.0.0.1",
    "10.0.0.1.",
    "192.168.1.1",
    "169.254.169.254",
    "100.64.0.1",
    "0.0.0.0",
    "127.0.0.2",
    "2130706433",
    "0x7f000001",
    "0xA.1",
    "012.0.0.1",
    "[fd00::1]",
    "[fe80::1]",
    "[::ffff:10.0.0.1]",
    "[::ffff:a00:1]",
    "[64:ff9b::a00:1]",
]


@pytest.mark.parametrize("host", INTERNAL)
def test_an_internal_address_is_refused_in_any_spelling(host):
    assert callback_problem(f"https://{host}/cb") == "must not name an internal IP address"
    assert url_problem(f"https://{host}/client.json") == "must not name an internal IP address"


@pytest.mark.parametrize(
    ("uri", "words"),
    [
        ("http://good.com/cb", "must use https"),
        ("http://localhost.evil.com/cb", "must use https"),
        ("http://127.0.0.1.evil.com/cb", "must use https"),
        ("javascript:alert(1)", "must use https"),
        ("https://good.com/cb#", "no fragment"),
        ("https://good.com@evil.com/cb", "no user info"),
        ("http://localhost:80@evil.com/", "no user info"),
        ("https://evil.com\\.good.com/", "percent-encoded"),
        ("https://good.com/a\r\nb", "percent-encoded"),
        ("https://g\u043e\u043ed.com/", "percent-encoded"),
        ("/cb", "absolute"),
        ("https:good.com", "malformed host"),
        ("https://%31%30.0.0.1/", "malformed host"),
        ("http://localhost:99999/", "malformed host or port"),
        ("https://good.com.evil.com/cb", "callbackDomains"),
        ("https://notgood.com/cb", "callbackDomains"),
        ("https://sub.good.com/cb", "callbackDomains"),
        ("https://evil.com/good.com", "callbackDomains"),
        ("https://evilcorp.example/cb", "callbackDomains"),
        ("vscode://ide/cb", "callbackSchemes"),
        ("https://good.com/" + "x" * 2000, "longer than"),
    ],
)
def test_a_bad_callback_is_told_why(uri, words):
    assert words in callback_problem(uri, ["good.com", "*.corp.example"], ["cursor", "javascript"])


@pytest.mark.parametrize(
    "uri", ["https://GOOD.com:8443/cb?a=b", "https://a.b.corp.example/", "http://[::1]:1/", "cursor://ide/cb"]
)
def test_a_good_callback_passes(uri):
    assert callback_problem(uri, ["good.com", "*.corp.example"], ["cursor"]) is None


@pytest.mark.parametrize("uri", ["http://localhost:1@evil.com/cb", "http://localhost:1.evil.com/cb", "http://[::1]/cb"])
def test_only_the_port_of_a_loopback_callback_may_differ(uri):
    assert not is_registered(uri, ["http://localhost/cb"])


@pytest.mark.parametrize(
    "url", ["http://a.example/c", "https://a.example/", "https://a.example/x/%2e%2e/c", "https://a.example/c#x"]
)
def test_a_document_needs_a_plain_https_url_with_a_path(url):
    assert url_problem(url)


@pytest.mark.parametrize("path", ["//evil.com", "/\\evil.com", "/\t/evil.com", "https://evil.com", "/a\n", "", None])
def test_sign_in_returns_only_to_this_origin(path):
    assert local_path(path) == "/console/"


@pytest.mark.parametrize(
    ("peer", "forwarded", "counted"),
    [
        ("192.0.2.1", ["198.51.100.1"], "192.0.2.1"),
        ("10.0.0.1", ["203.0.113.9, 198.51.100.1", "10.0.0.2"], "198.51.100.1"),
        ("10.0.0.1", ["unknown"], "10.0.0.1"),
        ("::ffff:10.0.0.1", ["2001:db8::5"], "2001:db8::/64"),
    ],
)
def test_only_a_trusted_proxy_can_name_the_client(peer, forwarded, counted):
    assert client_address(peer, forwarded, ["10.0.0.0/8"]) == counted
