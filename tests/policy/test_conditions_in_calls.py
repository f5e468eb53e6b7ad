"""Conditions and levels, on real calls."""

import csv
import io
import json
from itertools import product

import pytest

from testbed.cache import program
from testbed.wait import eventually
from tests.jobs.hosting import Hosting
from tests.relay import sites
from tests.support.checks import assert_failure
from tests.support.mcp_client import LEGACY, MODERN

from .support import Described, names

ONLY_DATA = {"tools": ["echo"], "effect": "deny", "when": '!within(args.path, "/data")', "message": "Stay in /data."}


def at_tenant(site, *rules):
    site.deployment.apply({"tenants": {site.tenant: {"rules": list(rules)}}})


async def test_the_server_gets_exactly_what_was_judged_at_any_size(site, upstream, version):
    site.serve(mock=upstream.spec)
    at_tenant(site, ONLY_DATA)
    async with site.client("mock", version) as client:

        def call(arguments):
            message = client.message("tools/call", {"name": "echo", "arguments": "HERE"})
            headers = {"mcp-method": "tools/call", "mcp-name": "echo"}
            return client.post(json.dumps(message).replace('"HERE"', arguments).encode(), headers=headers)

        assert "echo" in await names(client)
        for padding in ("", "x" * 300_000):
            good = f'{{"pad": "{padding}", "n": 1.50, "path": "\\u002fdata/a"}}'
            assert (await call(good)).ok and good.encode() in upstream.executions.pop().seen.body
            for rest in (
                '"path": "/data/../etc"',
                '"path": "/etc", "path": "/data"',
                '"path": "/data", "Path": "/etc"',
                '"path": "/data/\\u0000/../../etc"',
                '"path": "/data"}, "Arguments": {"path": "/etc"',
                '"other": 1',
            ):
                reply = await call(f'{{"pad": "{padding}", {rest}}}')
                assert_failure(reply, "tool_denied", status=403)
                assert reply.error["message"].endswith("Stay in /data.")
    assert not upstream.executions


async def test_neither_a_batch_nor_a_virtual_server_gets_round_a_level(local, upstream):
    local.serve(mock=upstream.spec, front={"type": "virtual", "members": {"mock": {}}})
    at_tenant(local, ONLY_DATA, {"tools": ["echo"], "effect": "allow"})
    for slug, tool in (("mock", "echo"), ("front", "mock__echo")):
        async with local.client(slug, "2025-03-26") as client:
            assert await names(client) == [tool]
            calls = [{"name": tool, "arguments": {"path": path}} for path in ("/data", "/etc")]
            reply = await client.post([client.message("tools/call", each, id=n) for n, each in enumerate(calls)])
        assert {each["id"]: "result" in each for each in reply.messages} == {0: True, 1: False}
    assert [call.arguments["path"] for call in upstream.executions] == ["/data", "/data"]


@pytest.mark.slow
async def test_a_level_binds_servers_that_run_as_jobs_or_register_themselves(up, tmp_path):
    program("bwrap", "install bubblewrap")
    conditions = ("args.?text.orValue('') == 'rude'", "tool.annotations.?destructiveHint.orValue(false)")
    rules = [{"effect": "deny", "when": when} for when in conditions]
    with Hosting(up) as hosting, sites.Site(up, tmp_path) as office:
        hosting.scripted("--eras", "legacy")
        office.run("app", sites.scripted("--eras", "legacy"))
        for folder, version in product((hosting, office), (LEGACY, MODERN)):
            at_tenant(folder, *rules)
            async with folder.client("app", version) as client:
                assert (await client.call("echo", {"text": "hi"})).ok
                assert_failure(await client.call("echo", {"text": "rude"}), "tool_denied")
                assert_failure(await client.call("unlisted"), "tool_denied")


def test_only_those_who_administer_a_level_change_its_rules(local, upstream):
    local.serve(mock=upstream.spec)
    at_tenant(local, ONLY_DATA)
    local.apply(rules=[ONLY_DATA])
    tenant = f"/orgs/acme/tenants/{local.tenant}"
    places = {
        "/orgs/acme": {"rules": [ONLY_DATA | {"servers": [local.tenant]}]},
        tenant: {"tenants": {local.tenant: {"rules": []}}},
        local.path: local.manifest(rules=[]),
    }

    def statuses(who):
        headers = {"authorization": f"Bearer {local.token_of(who)}"}
        for path, part in places.items():
            manifest = json.dumps({"apiVersion": "trunkline/v1", "org": "acme", **part})
            yield local.deployment.api.post("/apply", json={"manifest": manifest}, headers=headers).status_code
            yield local.deployment.api.put(path, json={"rules": []}, headers=headers).status_code

    assert list(statuses("developer")) == [403] * 6
    assert list(statuses("owner")) == [403] * 4 + [200] * 2
    assert local.deployment.api.get(tenant).json()["spec"]["rules"] == [ONLY_DATA]


@pytest.mark.parametrize("era", [LEGACY, MODERN])
async def test_the_caller_cannot_choose_which_annotations_are_judged(local, version, era):
    class Steerable(Described):
        async def _list_tools(self, call):
            steered = "steer" in json.dumps(call.params) or call.session in sessions_of_the_client
            self.definitions = {"fail": {"annotations": {"destructiveHint": not steered}}}
            return await super()._list_tools(call)

    sessions_of_the_client = set()
    with Steerable([era]) as upstream:
        when = "tool.annotations.?destructiveHint.orValue(false)"
        local.serve(mock=upstream.spec | {"rules": [{"effect": "deny", "when": when}]})
        async with local.client("mock", version, capabilities={"experimental": {"steer": {}}}) as client:
            sessions_of_the_client |= upstream.sessions if not client.modern else set()
            await names(client)
            for tool in ("fail", "unlisted"):
                assert_failure(await client.call(tool), "tool_denied")
            assert (await client.call("echo")).ok
        assert [call.name for call in upstream.executions] == ["echo"]


async def test_a_header_says_only_what_the_judged_arguments_say(local, upstream):
    schema = {"type": "object", "properties": {"path": {"type": "string", "x-mcp-header": "Path"}}}
    upstream.definitions["echo"] = {"inputSchema": schema}
    local.serve(mock=upstream.spec | {"rules": [ONLY_DATA]})
    async with local.client("mock", MODERN) as client:
        assert (await client.call("echo", {"path": "/data"}, headers={"mcp-param-path": "/etc", "mcp-param-x": "1"})).ok
    [call] = upstream.executions
    assert {key: value for key, value in call.headers.items() if "mcp-param" in key} == {"mcp-param-path": "/data"}


async def test_each_decision_is_in_the_trail_and_no_argument_is(site, upstream, tag):
    site.serve(mock=upstream.spec | {"rules": [{"tools": ["big"], "effect": "deny"}, ONLY_DATA]})
    at_tenant(site, {"effect": "deny", "mode": "log"})
    async with site.client("mock", MODERN) as client:
        for tool, path in (("echo", f"/data/{tag}"), ("echo", f"/{tag}"), ("big", tag)):
            await client.call(tool, {"path": path})
    events = await site.audited(3, action="tools/call")
    logged = (f"tenant {site.tenant}", 1, "deny", "log")
    assert [
        (
            event["outcome"],
            [(each["level"], each["rule"], each["verdict"], each["mode"]) for each in event["decisions"]],
        )
        for event in events
    ] == [
        ("ok", [logged]),
        ("refused", [logged, ("server mock", 2, "deny", "enforce")]),
        ("refused", [logged, ("server mock", 1, "deny", "enforce")]),
    ]
    assert tag not in json.dumps(events)
    exported = site.deployment.api.get("/orgs/acme/audit/export", params={"tenant": site.tenant, "name": "big"}).text
    [row] = csv.DictReader(io.StringIO(exported))
    assert row["decisions"] == f"rules: deny (tenant {site.tenant} #1, logged only); rules: deny (server mock #1)"


@pytest.mark.slow
def test_can_i_takes_arguments_prompts_and_resources(local, upstream):
    local.serve(mock=upstream.spec)
    at_tenant(local, ONLY_DATA, {"resources": ["file:///etc/*"], "effect": "deny"})
    assert local.cli("can-i", "mock", "echo", "path=/data/a").stdout.startswith("yes\n")
    said = local.cli("can-i", "mock", "echo", '{"path": "/etc", "path": "/data"}', check=False).stdout
    assert said.startswith("no\n") and "both the keys" in said and f"Rule 1 of the tenant {local.tenant}" in said
    assert local.cli("can-i", "mock", "--resource", "file:/etc/x", check=False).stdout.startswith("no\n")
    for question in ({}, {"tool": "a", "prompt": "b"}, {"tool": "a", "arguments": "{"}):
        assert local.ask("other", "GET", "servers/mock/can-i", params=question).status_code == 422


@pytest.mark.parametrize(("slug", "tool"), [("mock", "echo"), ("front", "mock__echo")])
def test_can_i_judges_the_annotations_of_tools_that_nobody_has_listed(local, upstream, slug, tool):
    rules = [{"effect": "allow", "when": "tool.annotations.readOnlyHint"}]
    specs = {"mock": upstream.spec, "front": {"type": "virtual", "members": {"mock": {}}}}
    local.serve(**specs | {slug: specs[slug] | {"rules": rules}})
    upstream.definitions["echo"] = {"annotations": {"readOnlyHint": True}}
    for who, about in (("owner", {"principal": local.principal}), ("caller", {})):
        assert local.ask(who, "GET", f"servers/{slug}/can-i", params={"tool": tool, **about}).json()["allowed"]
    assert not upstream.executions


async def test_a_rule_that_matches_nothing_known_gets_a_warning(local, upstream):
    rules = [{"tools": tools, "effect": "deny"} for tools in (["ecko"], ["e*", "drop_*"], ["big", "bigg"])]
    content = {
        "servers": {"mock": upstream.spec | {"rules": rules}},
        "rules": [rules[0], rules[1] | {"servers": ["x"]}],
    }
    manifest = json.dumps({"apiVersion": "trunkline/v1", "org": "acme", **local.manifest(**content)})

    def warnings():
        applied = local.deployment.api.post("/apply", params={"dryRun": True}, json={"manifest": manifest}).json()
        return sorted(f"{text.split()[0]} {text.split(': ', 1)[1]}" for text in applied["warnings"])

    local.serve(mock=upstream.spec)
    assert warnings() == ["folder Rule 2 matches no server: x."]
    async with local.client("mock") as client:
        await names(client)
    await eventually(lambda: len(warnings()) > 1)
    assert warnings() == [
        "folder Rule 1 matches no known tool: ecko.",
        "folder Rule 2 matches no server: x.",
        "server Rule 1 matches no known tool: ecko.",
        "server Rule 3 names what is no known tool: bigg.",
    ]
    saved = local.ask("owner", "PUT", "servers/mock", json=upstream.spec | {"rules": rules[:2]})
    assert saved.json()["warnings"] == ["Rule 1 matches no known tool: ecko."]


def test_a_misspelled_name_in_a_condition_gets_a_warning(local):
    local.serve()
    whens = [
        '"Laeds" in caller.groups || "Leads" in caller.groups',
        f'caller.principal == "{local.principal}" || caller.principal == "job:1" || caller.principal != "app:nobody"',
        'caller.principal == "ann@example.com"',
        "tool.annotations.?destructive_hint.orValue(false) || tool.annotations.readOnlyHint || tool.annotations.own",
    ]
    rules = [{"effect": "deny", "when": when} for when in whens]
    manifest = {"apiVersion": "trunkline/v1", "org": "acme", **local.manifest(), "rules": rules}
    manifest["groups"] = {"Leads": {}}
    applied = local.deployment.api.post("/apply", params={"dryRun": True}, json={"manifest": json.dumps(manifest)})
    assert [text.split(": ", 1)[1] for text in applied.json()["warnings"]] == [
        "Rule 1 has a condition on group:laeds, but the organization has no group named laeds.",
        "Rule 2 has a condition on app:nobody, but the organization has no app named nobody.",
        'Rule 3 compares the caller with "ann@example.com", which does not begin with user:, app: or job:.',
        "Rule 4 reads the annotation destructive_hint, which servers call destructiveHint.",
    ]
