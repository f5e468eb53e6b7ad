from trunkline_common.base import ids
from trunkline_common.base.tracing import Tracer, valid_traceparent


def test_ids_differ_and_sort_by_their_second(monkeypatch):
    made = []
    for second in (15, 16, 1_800_000_000, 1_800_000_001):
        monkeypatch.setattr(ids.time, "time", lambda second=second: second)
        made.append({ids.new_id() for _ in range(100)})
    assert [len(batch) for batch in made] == [100] * 4
    assert all(max(made[index]) < min(made[index + 1]) for index in range(3))


def test_a_new_trace_has_a_valid_id():
    assert valid_traceparent(Tracer("gateway", "one").start("mcp", None).traceparent)
