import itertools
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_runtime.framing import LineSplitter, parse_line

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)
noise = st.binary(max_size=40).filter(lambda text: b"\n" not in text)
results = st.recursive(
    st.integers() | st.text(max_size=8), lambda inner: st.dictionaries(st.text(max_size=4), inner), max_leaves=5
)


def split(data, cuts, limit):
    splitter, edges = LineSplitter(limit), [0, *sorted(cuts), len(data)]
    lines = [line for start, end in itertools.pairwise(edges) for line in splitter.feed(data[start:end])]
    return lines, splitter.overflowed


@seeded
@given(st.lists(st.text("ab\r", max_size=12)), st.lists(st.integers(0, 80)), st.integers(1, 12))
def test_lines_do_not_depend_on_how_the_bytes_arrive(texts, cuts, limit):
    whole = [text.encode().removesuffix(b"\r") for text in texts]
    data = "".join(text + "\n" for text in texts).encode()
    assert split(data, cuts, limit) == ([line[:limit] for line in whole if line], any(len(x) > limit for x in whole))


@seeded
@given(st.lists(st.tuples(noise, noise, results), max_size=4), st.lists(st.integers(0, 400)), st.booleans())
def test_every_message_is_found_among_any_noise(parts, cuts, crlf):
    sent = [json.dumps({"jsonrpc": "2.0", "id": n, "result": part[2]}).encode() for n, part in enumerate(parts)]
    end = b"\r\n" if crlf else b"\n"
    data = b"".join(own + end + ahead + message + end for (own, ahead, _), message in zip(parts, sent, strict=True))
    lines, _ = split(data, cuts, 10**6)
    assert [message.raw.strip() for line in lines for message in parse_line(line)[1]] == sent


@seeded
@given(st.lists(st.sampled_from([b'{"jsonrpc"', b'"method"', b'"id"', b"\xff", *map(str.encode, ':,{}[]1"')])))
def test_no_line_raises(tokens):
    line = b"".join(tokens)
    text, messages = parse_line(line)
    assert messages or text == line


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
