"""What a condition sees and what it makes of it, with no service."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.tree import HEAD
from trunkline_common.base.errors import Failure
from trunkline_common.model.kinds.rules import Rule, Subject
from trunkline_policy.arguments import AmbiguousArguments, read_arguments
from trunkline_policy.rules.conditions import condition_problems
from trunkline_policy.rules.judging import Case

from .levels import ANN, judged, policy_with


def outcome(when, arguments=None, **facts):
    """True or False, or `error`. It must be the same beside another condition, with which it is evaluated at once."""
    rule = {"effect": "deny", "when": when}
    found = set()
    for rules in ([rule], [rule, {"effect": "deny", "when": "false"}]):
        denial = judged(policy_with(server=rules), "write", arguments, **facts).denial
        found.add(denial is not None and (denial.verdict == "deny" or denial.verdict))
    (only,) = found
    return only


@pytest.mark.parametrize(
    "when",
    [
        "tool.name == 'write' && tool.annotations.destructiveHint",
        "server.name == 'crm' && server.folder == 'Shared/Team'",
        "caller.principal == 'user:ann' && caller.client == 'ide' && caller.groups == ['group:ops']",
        "caller.principal == 'User:Ann' && 'Ops' in caller.groups && \"group:OPS\" in caller.groups",
        "now.getHours('Europe/Berlin') == 13 && now < timestamp('2026-03-03T00:00:00Z')",
        "args.?absent.orValue(3) == 3 && args.text.lowerAscii() == 'hi' // a comment",
        "args.text.split('/').filter(part, part != '').map(part, part.lowerAscii()) == ['hi']",
        r"args.text.matches('(?i)^h\\w$') && 'é'.matches(r'^\pL$') && !args.text.matches('^I')",
        "size(args) == 3 && args['n'] == 3 && args.exists(key, key == 'id')",
        "args.n > 2.5 && args.n == 3.0 && args.id == 9007199254740993",
    ],
)
def test_what_a_condition_can_read(when):
    arguments = {"text": "HI", "n": 3, "id": 2**53 + 1}
    assert outcome(when, arguments, annotations={"destructiveHint": True}) is True


@pytest.mark.parametrize(
    ("path", "inside"),
    [
        *((path, True) for path in ("/data", "/data/", "//data//a/./b", "/data/a/../b", "/../data/x", "/data/..a")),
        *((path, False) for path in ("/data/../etc", "/data/..", "/database", "data/x", "", "~/data", "/DATA/x")),
        *(
            (path, "error")
            for path in ("/data/..\\etc", "/data/.. ", " /data/x", "/data/x\0/../..", 5, None, ["/data"])
        ),
    ],
)
def test_within(path, inside):
    assert outcome("within(args.path, '/data/')", {"path": path}) == inside


@pytest.mark.parametrize(
    ("when", "arguments"),
    [
        ("args.absent == 1", "{}"),
        ("args.a", '{"a": "true"}'),
        ("args.a", '{"a": 1}'),
        ("args.a", '{"a": null}'),
        ("args.a > 5", '{"a": "6"}'),
        ("within('/a', 'a')", "{}"),
        ("tool.annotations.?readOnlyHint.orValue(false)", "{}"),
        ("args.a.all(x, x > 0)", json.dumps({"a": [1] * 10_001})),
        ("!args.to.endsWith('@example.com')", r'{"to": "b@example.com\u0000@other.test"}'),
        *(("args.a > 5", f'{{"a": {n}}}') for n in (2**64 + 5, "NaN", "-Infinity", "1e999", "5." + "0" * 20 + "1")),
        *(("args.a > 5", f'{{"a": {n}}}') for n in ("1e-999", "1e" + "9" * 30, "9" * 5000)),
        *(("has(args.x)", text) for text in ("[]", '"{}"', r'{"a": [{"\u0000": 1}]}', r'{"a": "\\\ud800"}')),
        *(("has(args.x)", text) for text in ('{"a": 1, "a": 1}', r'{"b": [{"a": 1, "\u0061": 2}]}')),
        *(("has(args.x)", text) for text in ('{"b": {"a": 1, "A": 2}}', r'{"k": 1, "\u212a": 2}')),
        ("has(args.force)", '{"Force": true}'),
        ("'force' in args", '{"FORCE": true}'),
        ("args[?'dry_run'].orValue(true)", '{"dryRun": false}'),
        ("[args].exists(all, has(all.force))", '{"Force": true}'),
        ("args.?dry_run.orValue(true) && has(dyn(args).options.dryRun)", '{"dryRun": false, "options": {}}'),
        ("'force' in args || args.?headers.Force.hasValue()", '{"Force": true}'),
        ("has(dyn(args).force)", '{"Force": true}'),
        ("has(args // a comment\n.force)", '{"Force": true}'),
        (r"'\x66orce' in args", '{"Force": true}'),
        ("args.edits.exists(e, has(e.mask))", r'{"edits": [{"ma\u017fk": 1}]}'),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_judged_is_refused(when, arguments):
    assert outcome(when, arguments) == "error"


@pytest.mark.parametrize(
    "arguments",
    [
        r'{"name": "C:\\u0000 \ud83d\ude00"}',
        '{"name": "x", "fields": {"Name": "y", "_id": 1, "id": 2, "Contains": 3}}',
        '{"name": "x", "n": [0.1, 0.10000000000000001, 1E3, 1.50, -0.0, 18446744073709551621]}',
    ],
)
def test_ordinary_arguments_are_judged(arguments):
    assert outcome("args.name.contains('z') || tool.name == 'z'", arguments) is False


def test_a_text_in_a_condition_is_not_taken_for_a_key():
    assert outcome("args.to.endsWith('@example.com')", {"to": "a@b.c", "more": {"COM": 1}}) is False


def test_a_nested_key_is_not_looked_for_at_the_top():
    assert outcome("'options' in args && size(args) > 0 && args.options.user_id == 0", {"userId": 1}) is False


def test_arguments_that_no_condition_reads_may_be_anything():
    assert outcome("caller.client == 'other'", '{"a": NaN, "a": "\\u0000"}') is False


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("aAb\0", max_size=2), inner, max_size=3),
    max_leaves=6,
)


@given(st.binary(max_size=20) | _JSON.map(lambda value: json.dumps({"a": value}).encode()))
def test_what_is_read_is_what_a_plain_parser_reads(raw):
    try:
        value = read_arguments(raw)
    except AmbiguousArguments:
        return
    assert value == (json.loads(raw) or {})
    assert "\\u0000" not in json.dumps(value, ensure_ascii=False, allow_nan=False).replace("\\\\", "").encode().decode()


def test_an_allow_whose_condition_does_not_hold_is_told_from_one_for_another_tool():
    rules = [{"tools": [tool], "effect": "allow", "when": "args.n < 5"} for tool in ("read", "write")]
    unmet, other = (judged(policy_with(server=rules), tool, {"n": 9}) for tool in ("write", "delete"))
    assert unmet.in_words() == "The server has allow rules, and the condition of rule 2 does not hold."
    for judgement, ending in ((unmet, r"'write' in this way\.$"), (other, r"'delete'\.$")):
        with pytest.raises(Failure, match=ending):
            judgement.enforce(ANN)


def test_a_refusal_carries_the_rules_message():
    under_data = "within(args.path, '/data')"
    for rule in ({"effect": "deny", "when": f"!{under_data}"}, {"effect": "allow", "when": under_data}):
        policy = policy_with(org=[rule | {"message": "Write only under /data."}])
        judged(policy, "write", {"path": "/data/a"}).enforce(ANN)
        for arguments in ({"path": "/etc/a"}, {}):
            with pytest.raises(Failure, match=r"rules of the organization do not let .* Write only under /data\.$"):
                judged(policy, "write", arguments).enforce(ANN)


@pytest.mark.parametrize(
    ("effect", "when", "listed"),
    [
        *(("deny", when, True) for when in ("has(args.x)", "!has(args.x)", "args.?x.orValue(true)", "now == now")),
        *(("allow", when, True) for when in ("has(args.x)", "'ops' in caller.groups")),
        ("deny", "'ops' in caller.groups || args.x", False),
        ("allow", "'sales' in caller.groups && args.x", False),
    ],
)
def test_a_tool_is_hidden_only_if_no_call_of_it_could_pass(effect, when, listed):
    policy = policy_with(server=[{"effect": effect, "when": when}])
    assert Case(policy, ANN, Subject("tool", "write")).at_best().allowed is listed


@pytest.mark.parametrize(
    ("when", "words"),
    [
        ("args.a &&\\n  )", "at line 2, column 3 of the condition: Syntax error"),
        ("true && tool.nme == 'x'", "at line 1, column 13 of the condition: undeclared reference to 'tool.nme'"),
        ("inside(args.path, '/')", "undeclared reference to 'inside'"),
        ("size(args)", "must give true or false, and gives int"),
        ("args.a.matches('(')", "at line 1, column 16 of the condition: the pattern is not an RE2 pattern: missing )"),
        ("args.a.matches(args.b)", "must be written out"),
        ("args.a.all(a, a.all(b, b.all(c, c.all(d, d.all(e, e)))))", "nests more than 4"),
        *(
            (f"size({bomb}) > 0", "too much time or memory")
            for bomb in (
                "'ab'" + ".replace('', 'abcdefghijklmnop')" * 9,
                "['ab']" + ".map(x, x + x + x + x)" * 16,
                "[[1]]" + ".map(x, [x, x, x, x])" * 16,
                "optional.of('ab')" + ".optMap(x, x + x + x + x + x + x + x + x)" * 11 + ".value()",
                "['ab']" + ".map(x, x.split('').join(x))" * 6,
                "['ab']" + ".map(x, '%s%s%s%s'.format([x, x, x, x]))" * 14,
                "['ab']" + ".map(args, {'a': args, 'b': args, 'c': args}.a + args)" * 15,
                "strings.quote(" * 25 + "args.a" + ")" * 25,
            )
        ),
        ("(" * 99 + "true" + ")" * 99, "recursion limit"),
    ],
    ids=lambda value: value[:20],
)
async def test_a_faulty_condition_is_refused_when_it_is_applied(tree, when, words):
    with pytest.raises(Failure) as refused:
        await tree.apply(HEAD + f'rules:\n  - effect: deny\n    when: "{when}"')
    assert words in str(refused.value) and "line 5" in str(refused.value)


@pytest.mark.parametrize(
    ("when", "small", "large"),
    [
        ("size(args.a.replace('', args.a)) > 0", "x" * 100, "x" * 100_000),
        ("args.a.all(x, x in args.a)", [1] * 100, [1] * 9000),
        ("size(args.a.filter(x, x.n > 0)) > 0", [{"n": 1, "a": 1, "b": 1, "c": 1}] * 1000, [{"n": 1}] * 9000),
        ("size(args.a.split(',').map(x, x)) > 0", "a,b", "a," * 9000),
        ("size(args.a.map(x, args.a.join())) > 0", ["x"] * 9, ["x" * 100] * 5000),
        (r"args.a.matches(r'^\pL{20}')", "x" * 100, "x" * 200_000),
    ],
    ids=lambda value: value[:20] if len(value) < 100 and isinstance(value, str) else "",
)
def test_a_condition_whose_cost_outgrows_its_arguments_errs_before_it_runs(when, small, large):
    assert (outcome(when, {"a": small}), outcome(when, {"a": large})) == (True, "error")


def test_a_condition_that_takes_a_path_apart_is_not_too_costly_to_apply():
    when = "args.path.split('/').filter(part, part != '').exists(part, part.lowerAscii() in ['.git', '.ssh'])"
    assert not list(condition_problems([Rule(effect="deny", when=when)]))


def test_ordinary_conditions_take_large_arguments():
    arguments = {"text": "x" * 8 * 2**20, "files": [{"path": "/data/a", "to": ["a@b.c"]}] * 2000}
    text = "!args.text.lowerAscii().contains('drop table') && !args['text'].matches('(?i)^sudo ')"
    files = "args.files.all(f, within(f.path, '/data') && f.to.all(to, to.split('@')[1] in ['b.c', server.name]))"
    assert outcome(f"{text} && {files}", arguments) is True


def test_the_conditions_of_a_call_share_one_limit_and_the_upper_levels_come_first():
    costly = {"effect": "deny", "when": "false && size(args.a.replace('', args.a)) > 0"}
    policy = policy_with(org=[costly], server=[costly] * 10)
    assert judged(policy, "write", {"a": "x" * 8000}).denial.placed[:2] == (policy.levels[-1], 3)


def test_the_language_is_loaded_only_for_a_condition():
    code = "import sys; from tests.policy.levels import *; judged(policy_with(org=[{'effect': 'deny'}]))"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'cel_expr_python' not in sys.modules"], check=True)
