import functools
import json
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trunkline_common.protocol import json_shape, rawjson
from trunkline_common.protocol.message import Message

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


odd_texts = texts | st.sampled_from(["NaN", "-Infinity", "\\ud83d", "[ ]"])
odd_values = st.recursive(
    values | odd_texts | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(odd_texts, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(odd_texts, odd_values, max_size=4), st.sampled_from([(",", ":"), (" ,\n", " : ")]))
def test_parts_keep_their_spelling_beside_nan_and_half_surrogates(value, separators):
    spell = functools.partial(json.dumps, separators=separators)
    expected = {json.loads(spell(key)): spell(item).encode() for key, item in value.items()}
    assert {key: bytes(raw) for key, raw in rawjson.members(spell(value).encode()).items()} == expected
    items = list(value.values())
    assert [bytes(raw).decode() for raw in rawjson.items(spell(items).encode(), 4)] == list(map(spell, items))


@given(st.lists(st.sampled_from([*'{}[]",:1-\\ ', '"a"', "NaN", "Infinity", "\\ud", "83d", "null"]), max_size=9))
def test_what_json_refuses_is_refused(tokens):
    for split, text in ((rawjson.members, '{"a":%s}'), (functools.partial(rawjson.items, limit=9), "[%s]")):
        data = (text % "".join(tokens)).encode()
        try:
            expected = json.loads(data)
        except ValueError:
            with pytest.raises(ValueError):
                split(data)
        else:
            assert len(split(data)) == len(expected)


def count(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 1 if inner is None else 1 + (sum(map(count, inner)) or 1)


@given(values, st.integers(1, 7))
def test_measures_are_the_same_wherever_the_pieces_end(value, piece):
    data = json.dumps(value).encode()
    with mock.patch.object(json_shape, "_PIECE", piece):
        assert not json_shape.deeper_than(data, depth(value))
        assert depth(value) == 0 or json_shape.deeper_than(data, depth(value) - 1)
        assert not json_shape.more_values_than(data, count(value))
        assert count(value) == 1 or json_shape.more_values_than(data, count(value) - 1)
