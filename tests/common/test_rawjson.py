import json

from hypothesis import given
from hypothesis import strategies as st

from trunkline_common.mcp import rawjson
from trunkline_common.mcp.message import Message

texts = st.text(st.sampled_from('ab"\\[]{}:, é\n') | st.just("\ud83d"), max_size=6)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**30), 10**30) | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=12,
)


def depth(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if inner is None else 1 + max(map(depth, inner), default=0)


@given(st.dictionaries(texts, values, max_size=4), st.sampled_from([None, 1]))
def test_an_object_taken_apart_and_put_together_is_the_same(value, indent):
    assert json.loads(rawjson.encode(rawjson.members(json.dumps(value, indent=indent).encode()))) == value


@given(values, st.integers(0, 4))
def test_depth_ignores_brackets_in_strings(value, limit):
    assert rawjson.deeper_than(json.dumps(value).encode(), limit) == (depth(value) > limit)


def test_an_edit_leaves_other_numbers_as_they_were_written():
    params = b'{"big":123456789012345678901234567890,"fine":0.10000000000000000001,"odd":1E400}'
    assert params in Message(b'{"jsonrpc":"2.0","id":1,"method":"x","params":%b}' % params).with_id(b'"two"').raw
