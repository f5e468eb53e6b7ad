"""What is judged on the event loop must be cheap, and get the judgement that it would get in full."""

import asyncio
from collections import OrderedDict
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trunkline_common.model.kinds.rules import Subject
from trunkline_common.protocol.message import Message
from trunkline_policy.arguments import THREAD_ABOVE_BYTES
from trunkline_policy.rules import residuals
from trunkline_policy.rules.batch import Batch
from trunkline_policy.rules.conditions import condition_of
from trunkline_policy.rules.judging import Case

from .levels import ANN, judged, policy_with

NOW, WRITE = datetime(2030, 1, 1, tzinfo=UTC), Subject("tool", "write")
JOB = ANN.model_copy(update={"principal": "job:1", "groups": frozenset(), "starter": ANN})
WHENS = [
    *(f"args.?{field}.orValue(0) > 0" for field in "abc"),
    *("args.a == args.b", "has(args.c)", "'d' in args", "args.b", "has(args.c.x)", "now.getFullYear() > 2030"),
    *("has(args.a) || now.getFullYear() > 2030", "now.getFullYear() > 2030 && caller.principal == 'job:1'"),
    *("'Ops' in caller.groups", "caller.principal == 'job:1' && has(args.a)", "tool.annotations.readOnlyHint"),
]
ARGUMENTS = st.dictionaries(
    st.sampled_from("aAbcd"), st.sampled_from([0, 1, True, False, "x", {"x": 1}, {"X": 1}, 2**70]), max_size=3
)
CALLS = st.tuples(st.sampled_from([NOW, NOW.replace(year=2040)]), ARGUMENTS, st.sampled_from([None, False, True]))


def logged(whens):
    return policy_with(server=[{"effect": "deny", "mode": "log", "when": when} for when in whens])


def test_only_what_is_known_to_be_quick_is_judged_on_the_event_loop():
    case = Case(logged(["args.list.all(x, x in args.list)"]), ANN, WRITE)
    small, large = ({"list": [1] * count} for count in (3, 1000))
    assert case.judge_quickly(NOW, small) is None
    assert case.judge(NOW, large) == case.judge(NOW, small) == case.judge_quickly(NOW, {"list": [2, 3]})
    assert case.judge_quickly(NOW, large) is None


def test_all_cases_together_remember_a_limited_number_of_shapes(monkeypatch):
    monkeypatch.setattr(residuals, "_MAX_REMEMBERED", 2)
    for name in ("_by_shape", "_judgements"):
        monkeypatch.setattr(residuals.Residuals, name, OrderedDict())
    cases = [Case(logged(["args.n > 5"]), ANN, Subject("tool", name)) for name in "abc"]
    for case in cases:
        case.judge(NOW, {"n": 1})
    assert [case.judge_quickly(NOW, {"n": 1}) is not None for case in cases] == [False, True, True]


@pytest.mark.parametrize("later", [{"a": 0}, {"a": 0.0}, {"a": None}, {"a": False, "b": [{"X": 1}]}, {"A": False}])
def test_a_call_that_only_resembles_an_allowed_one_is_refused(later):
    policy = policy_with(server=[{"effect": "deny", "when": "args.?a.orValue(false) || args.?b.x.hasValue()"}])
    case = Case(policy, ANN, WRITE)
    assert all(case.judge(NOW, each).allowed for each in ({}, {"a": False}, {"a": False, "b": {}}))
    assert case.judge_quickly(NOW, later) is None and not case.judge(NOW, later).allowed


@given(st.lists(st.sampled_from(WHENS), max_size=4), st.sampled_from([ANN, JOB]), st.lists(CALLS, min_size=10))
def test_earlier_calls_change_no_judgement(whens, caller, calls):
    policy = logged(whens)
    case = Case(policy, caller, WRITE)
    for now, arguments, read_only in calls * 2:
        facts = now, arguments, None if read_only is None else {"readOnlyHint": read_only}
        assert case.judge(*facts) == Case(policy, caller, WRITE).judge(*facts)


@given(st.lists(st.sampled_from(WHENS), max_size=4), ARGUMENTS.filter(lambda each: not {"A", "X"} & set(str(each))))
def test_conditions_give_together_what_they_give_alone(whens, arguments):
    variables = {"args": arguments, "now": NOW, "tool.annotations": {}}
    variables |= {"caller.principal": "user:ann", "caller.groups": ["group:ops"]}
    alone = enumerate((condition_of(when).outcome(variables) for when in whens), 1)
    findings = Case(logged(whens), ANN, WRITE).judge(NOW, arguments, {}).findings
    assert {each.placed.number: each.verdict for each in findings} == {
        number: "deny" if value is True else "error" for number, value in alone if value is not False
    }


def call(**arguments):
    return Message.build(id=1, method="tools/call", params={"name": "write", "arguments": arguments})


@pytest.fixture
def policy():
    """One that has allowed a call and refused one."""
    policy = policy_with(server=[{"effect": "deny", "when": "args.n > 5"}])
    assert [judged(policy, "write", {"n": n}).allowed for n in (0, 10)] == [True, False]
    return policy


async def test_each_call_of_a_batch_gets_its_own_judgement(policy):
    batch = Batch()
    calls = [call(n=1), call(n=2), call(n=9), call(n="9"), call(n=1, more="x" * THREAD_ABOVE_BYTES), call(n=3)]
    given_up, *waiting = (batch.judge(policy, ANN, each) for each in calls)
    given_up.cancel()
    assert [each and each.allowed for each in await asyncio.gather(*waiting)] == [True, False, None, None, True]


async def test_a_fault_in_a_batch_leaves_each_call_to_be_judged_by_itself(policy):
    faults, batch = [], Batch()
    asyncio.get_running_loop().set_exception_handler(lambda _, context: faults.append(context["exception"]))
    waiting = [batch.judge(policy, caller, call(n=1)) for caller in (ANN, None, ANN)]
    assert await asyncio.gather(*waiting) == [None] * 3 and len(faults) == 1
    assert (await batch.judge(policy, ANN, call(n=1))).allowed
