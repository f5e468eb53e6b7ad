from pathlib import Path

import pytest

from tests.support.tree import HEAD, in_folder
from trunkline_common.model.resource import Scope
from trunkline_control.manifest.document import MAX_SIZE
from trunkline_control.problems import Invalid

EXAMPLE = (Path(__file__).parents[2] / "examples/manifest.yaml").read_text()
VARIABLES = dict.fromkeys(("ADMIN_PASSWORD", "CI_SECRET", "DOCS_KEY"), "long-enough")
REMOTE = "type: remote, url: 'https://example.com/mcp'"
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))

FAULTS = {
    "empty": ("# nothing\n", "line 1: the file is empty"),
    "version": ("org: acme\n", "line 1: apiVersion: must be trunkline/v1"),
    "no org": ("apiVersion: trunkline/v1\n", "org: must be the organization's name"),
    "reserved org": ("apiVersion: trunkline/v1\norg: API\n", "line 2: org: the name must be"),
    "unknown key": (HEAD + "\nuser: {}\n", "line 4: user: unknown key; did you mean users?"),
    "unknown field": (in_folder(f"servers:\n  a: {{{REMOTE},\n    header: {{}}}}"), "line 9: tenants.default.folders"),
    "nested unknown": (in_folder(f"servers:\n  a: {{{REMOTE}, limits: {{idel: 2m}}}}"), "a.limits.idel: unknown key"),
    "missing": (in_folder("servers:\n  a: {type: remote}"), "servers.a.url: is required"),
    "type": (in_folder("servers:\n  a: {type: sse}"), "line 8: tenants.default.folders.Shared.servers.a.type"),
    "slug": (in_folder(f"servers:\n  My Docs: {{{REMOTE}}}"), "the name must be up to 50 lower-case"),
    "slash": (in_folder("folders:\n  A/B:"), "line 8: tenants.default.folders.Shared.folders.A/B: the name"),
    "role": (in_folder("roles:\n  Owner: []"), "one of Automation User"),
    "member": (in_folder("roles:\n  Automation User:\n  - user:ghost"), "line 9: "),
    "asset": (in_folder(f"servers:\n  a: {{{REMOTE}, headers: {{K: '%ASSETS/Gone%'}}}}"), "no asset named Gone"),
    "list": (in_folder("servers: [a]"), "line 7: tenants.default.folders.Shared.servers: must be a mapping"),
    "duplicate": (HEAD + "users:\n  a: {}\n  a: {}\n", "line 5: the key a is already on line 4"),
    "case twin": (HEAD + "users:\n  ann: {}\n  Ann: {}\n", "line 5: users.Ann: is the same name as ann"),
    "variable": (HEAD + "users:\n  a: {password: '${NOPE}'}\n", "line 4: ${NOPE}: the variable is not set"),
    "default": (HEAD + "users:\n  a: {password: '${A:-b}'}\n", "line 4: a variable is written ${NAME}"),
    "mask": (HEAD + "users:\n  a: {password: '********'}\n", "line 4: users.a.password: ******** keeps"),
    "tab": (HEAD + "users:\n\ta: {}\n", "indent with spaces"),
    "bare star": (in_folder("servers:\n  a: {rules: [{tools: [*]}]}"), "starts with *, % or @ needs quotes"),
    "bare asset": (HEAD + "a:\n  K: %ASSETS/Key%\n", "starts with *, % or @ needs quotes"),
    "bare variable": (HEAD + "users:\n  a: {password: ${P}}\n", "a value with a variable needs quotes"),
    "curly quotes": (HEAD + "users:\n  a: {password: \u201c${P}\u201d}\n", "or curly quote here"),
    "no-break space": ("apiVersion:\u00a0trunkline/v1\norg: acme\n", "replace the no-break space"),
    "fence": (f"```yaml\n{HEAD}```\n", "remove the lines of backticks"),
    "documents": (HEAD + "---\nusers: {}\n", "line 4: each document must have its own apiVersion and org"),
    "tag": (HEAD + "users: !!python/object:os.system {}\n", "line 3: tags are not supported"),
    "nul": (in_folder('assets:\n  A: {text: "a\\0"}'), "line 8: tenants.default.folders.Shared.assets.A.text"),
    "control": (HEAD + "# \x07\n", "line 3: not valid YAML"),
    "bomb": (HEAD + BOMB, "over 1,000,000 values"),
    "recursive": (HEAD + "a: &a [*a]\n", "line 3: a value that starts with *"),
    "deep": (HEAD + "a: " + "[" * 200 + "]" * 200, "nested more than 100 deep"),
    "deep by alias": (HEAD + CHAIN, "nested more than 100 deep"),
    "large": (HEAD + "#" * MAX_SIZE, "larger than 8 MiB"),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_fault_is_named_and_nothing_is_stored(tree, fault):
    text, expected = FAULTS[fault]
    with pytest.raises(Invalid) as refusal:
        await tree.apply(text)
    assert expected in str(refusal.value)
    assert not list(tree.catalog)


async def test_no_error_repeats_a_value(tree):
    for body in [
        "users:\n  a: {password: hunter2}",
        "users:\n  a: {password: 'hunter2 and more}",
        "users:\n  a: {password: *hunter2}",
        "users:\n  a: {password: !hunter2 }",
        "users:\n  a: {password: '${hunter2'}",
        "users:\n  a: {admin: hunter2, pasword: hunter2}",
        "apps:\n  a: {secrets: hunter2}",
    ]:
        with pytest.raises(Invalid) as refusal:
            await tree.apply(HEAD + body)
        assert "hunter2" not in str(refusal.value) + repr(refusal.value.data)


async def test_every_fault_is_reported_in_the_order_of_its_lines(tree):
    with pytest.raises(Invalid) as refusal:
        await tree.apply(HEAD + "users:\n  a: {x: 1}\napps:\n  b: {y: 1}\nz: 1\n")
    assert [problem["line"] for problem in refusal.value.data["problems"]] == [4, 6, 7]


async def test_the_example_means_the_same_however_it_was_saved(tree):
    assert "create server time" in await tree.apply(EXAMPLE, VARIABLES)
    for text in ("\ufeff" + EXAMPLE.replace("\n", "\r\n"), f"---\n{EXAMPLE}\n\n---\n", EXAMPLE.rstrip()):
        assert await tree.apply(text, VARIABLES, prune=True) == []


async def test_text_is_kept_as_spelled(tree):
    spelled = {"A": "1.10", "B": "007", "C": "no", "D": "True", "E": "2026-01-02", "F": "12:30", "G": "1e3", "H": "80"}
    headers = ", ".join(f"{name}: {value}" for name, value in spelled.items())
    await tree.apply(in_folder(f"servers:\n  404: {{{REMOTE}, headers: {{{headers}}}}}"))
    assert tree.spec("server", "404").headers == spelled


async def test_a_variable_is_only_ever_a_value(tree):
    variables = {"TEXT": "a: [b\n${OTHER}", "N": "42"}
    await tree.apply(in_folder("assets:\n  A: {text: '${TEXT} $${N} $5'}\n  B: {integer: '${N}'}\n# ${NO}"), variables)
    assert tree.spec("asset", "A").text == "a: [b\n${OTHER} ${N} $5"
    assert tree.spec("asset", "B").integer == "42"


async def test_anchors_and_merges(tree):
    await tree.apply(
        in_folder(f"servers:\n  a: &base {{{REMOTE}, description: A}}\n  b: {{description: B, <<: *base}}")
    )
    assert (tree.spec("server", "b").url, tree.spec("server", "b").description) == ("https://example.com/mcp", "B")


async def test_empty_entries_are_empty_things(tree):
    await tree.apply(in_folder("servers:\nroles:\n  Automation User:\nfolders:\n  Inner:"))
    assert tree.spec("role", "Automation User").members == []
    assert tree.spec("folder", "Shared", Scope("acme", "default")).key is None
    assert tree.spec("folder", "Inner").key is None
