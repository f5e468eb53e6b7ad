import pytest

from trunkline_runtime.config import ConfigError, pick_server, read_servers

AS_SAVED = """\ufeff{\r
  // from the editor\r
  "%s": {\r
    "time": {"type": "stdio", "command": "uvx", "args": ["a//b", "/* c */",], "env": {"PORT": 80}, "other": 1,},\r
  },\r
}"""


@pytest.mark.parametrize("key", ["servers", "mcpServers"])
def test_a_file_as_people_save_it(key):
    entry = pick_server(read_servers((AS_SAVED % key).encode()), "any-name")
    assert (entry.argv, entry.env, entry.transport) == (["uvx", "a//b", "/* c */"], {"PORT": "80"}, "stdio")


@pytest.mark.parametrize("number", ["1.10", "1e3", "NaN", "-Infinity", "12345678901234567890"])
def test_a_number_in_a_variable_stays_as_it_was_typed(number):
    data = b'{"servers": {"a": {"command": "x", "env": {"N": %b}}}}' % number.encode()
    assert read_servers(data)["a"].env == {"N": number}


def test_one_of_several_servers_needs_its_name():
    servers = read_servers(b'{"servers": {"a": {"command": "x"}, "b": {"url": "https://example.com/mcp"}}}')
    assert pick_server(servers, "b").url == "https://example.com/mcp"
    with pytest.raises(ConfigError, match="no server named c; name one of: a, b"):
        pick_server(servers, "c")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no server under"),
        (b"\xef\xbb\xbf\r\n", "no server under"),
        (b'{\n"servers": {', "line 2"),
        (b"[" * 5000, "not valid JSON"),
        (b" " * 70_000, "larger than 64 KiB"),
        ("{}".encode("utf-16"), "not UTF-8"),
        (b"[]", "no server under"),
        (b'{"servers": {"a": {"command": "x"}, "a": {"command": "y"}}}', 'Duplicate key "a"'),
        (b'{"servers": {"a": {"command": "x"}}, "mcpServers": {"a": {"command": "y"}}}', "two different servers"),
        (b'{"servers": {"a": "npx"}}', "server a: it must be an object"),
        (b'{"servers": {"a": {}}}', "server a: it needs a command or a url"),
        (b'{"servers": {"a": {"command": "x", "args": "-y"}}}', "server a.args"),
        (b'{"servers": {"a": {"command": "x", "transport": "streamable-http"}}}', "needs a url on localhost"),
        (b'{"servers": {"a": {"command": "x", "transport": "streamable-http", "url": "http://a.test"}}}', "localhost"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_cause(data, cause):
    with pytest.raises(ConfigError, match=cause):
        read_servers(data)


def test_an_escaped_emoji_is_one_character():
    [entry] = read_servers(rb'{"servers": {"a": {"command": "x", "env": {"NAME": "\ud83d\udcbb"}}}}').values()
    assert entry.env == {"NAME": "\N{PERSONAL COMPUTER}"}
