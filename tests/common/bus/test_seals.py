import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from trunkline_common.base.errors import Failure
from trunkline_common.base.keys import BrokenSeal, Keyring
from trunkline_common.bus import records
from trunkline_common.protocol.events import Address, Reply
from trunkline_gateway import sealed_ids

OLD, NEW = "o" * 32, "n" * 32
KEYS = Keyring([NEW])


@given(st.text(), st.text(), st.text())
def test_a_session_id_opens_only_for_its_owner(session, owner, other):
    assume(owner != other)
    sealed = sealed_ids.seal_session(KEYS, owner, session)
    assert sealed_ids.open_session(KEYS, owner, sealed) == session
    with pytest.raises(Failure, match="not issued"):
        sealed_ids.open_session(KEYS, other, sealed)


@given(st.integers(0, 120), st.integers(0, 3), st.text(max_size=3))
def test_no_edit_of_an_id_opens(at, removed, inserted):
    position = sealed_ids.StreamPosition("call", 3, Address("proxy", 1, "proxy-1"), '"id"')
    sealed = sealed_ids.seal_position(KEYS, "owner", position)
    edited = sealed[:at] + inserted + sealed[at + removed :]
    if edited == sealed:
        assert sealed_ids.open_position(KEYS, "owner", edited) == position
    else:
        with pytest.raises(Failure, match="not issued"):
            sealed_ids.open_position(KEYS, "owner", edited)


def test_a_session_id_is_no_event_id():
    with pytest.raises(Failure):
        sealed_ids.open_position(KEYS, "owner", sealed_ids.seal_session(KEYS, "owner", "session"))


def test_the_first_key_seals_and_every_key_opens():
    both = Keyring([NEW, OLD])
    assert both.open(Keyring([OLD]).seal(b"old", "use"), "use") == b"old"
    assert KEYS.open(both.seal(b"new", "use"), "use") == b"new"
    with pytest.raises(BrokenSeal):
        Keyring([OLD]).open(both.seal(b"new", "use"), "use")


@given(st.lists(st.binary(max_size=40), min_size=1, max_size=4))
def test_a_record_opens_only_where_it_was_sent(bodies):
    replies = [Reply(call="c", part="message", seq=seq, body=body) for seq, body in enumerate(bodies)]
    record = records.seal([records.frame(reply) for reply in replies], KEYS, "replies", "gateway-1")
    assert [(event.seq, event.body) for event in records.events(record, KEYS, "replies", "gateway-1")] == list(
        enumerate(bodies)
    )
    for place in (("proxy", "gateway-1"), ("replies", "gateway-2")):
        with pytest.raises(BrokenSeal):
            list(records.events(record, KEYS, *place))


@given(st.text() | st.text("ABCabc012-_=", min_size=40))
def test_any_other_text_is_refused_as_an_id(text):
    for open_id in (sealed_ids.open_session, sealed_ids.open_position):
        with pytest.raises(Failure, match="not issued"):
            open_id(KEYS, "owner", text)
