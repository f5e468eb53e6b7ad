import json

from trunkline_common.bus import records
from trunkline_common.protocol.events import BodyRef, Reply

REF = {"id": "body", "size": 9, "partition": 1, "offsets": [4]}


def envelope(event):
    return json.loads(records.frame(event)[8:])


def test_a_field_that_is_set_past_pydantic_is_sent_and_copied():
    reply = Reply(call="", part="final")
    reply.call, reply.seq = "call", 3
    assert envelope(reply) == {"event": "reply", "call": "call", "part": "final", "seq": 3, "status": 200}
    assert reply.model_copy() == Reply(call="call", part="final", seq=3)


def test_a_large_bodys_reference_has_the_key_of_the_first_release():
    reply = Reply(call="call", part="final")
    reply.body_ref = BodyRef(**REF)
    sent = envelope(reply)
    assert sent["stowed"] == REF and "body_ref" not in sent
    assert Reply.model_validate_json(json.dumps(sent)).body_ref == BodyRef(**REF)
