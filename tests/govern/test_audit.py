import csv
import io

from tests.support.mcp_client import MODERN


async def test_calls_refusals_and_changes_are_each_recorded_once(site, upstream):
    controls = {"rules": [{"tools": ["big"], "effect": "deny"}], "rateLimit": {"calls": 1, "per": "1h"}}
    site.serve(mock=upstream.spec)
    site.ask("developer", "PUT", "servers/mock", json=upstream.spec | controls).raise_for_status()
    assert site.ask("other", "DELETE", "servers/mock").status_code == 403
    site.deployment.settle()
    async with site.client("mock", MODERN) as client:
        for tool, gateway in zip(("echo", "big", "fail"), site.gateways * 2, strict=False):
            await client.call(tool, url=site.url("mock", gateway))
        site.do("owner", "servers/mock/disable")
        await client.call("echo")

    def facts(events):
        return [(e["principal"].split("-")[0], e["action"], e["name"], e["outcome"], e["reason"]) for e in events]

    assert sorted(facts(await site.audited(4, type="call")), key=str) == [
        ("app:caller", "POST", None, "refused", "server_disabled"),
        ("app:caller", "tools/call", "big", "refused", "tool_denied"),
        ("app:caller", "tools/call", "echo", "ok", None),
        ("app:caller", "tools/call", "fail", "refused", "rate_limited"),
    ]
    assert facts(await site.audited(4, target="server mock")) == [
        ("app:root", "create", None, "ok", None),
        ("app:developer", "update", "rules, rateLimit", "ok", None),
        ("app:other", "delete", None, "refused", "forbidden"),
        ("app:owner", "disable", None, "ok", None),
    ]


async def test_a_callers_text_stays_text_in_an_export_and_on_a_terminal(local, upstream):
    local.serve(mock=upstream.spec)
    exported = {"=1+1": "'=1+1", "a;=1+1": "a;'=1+1", 'x",\n@y': "x\",\n'@y", "\x1b[2Jok": "\x1b[2Jok", "a-b": "a-b"}
    async with local.client("mock") as client:
        for name in exported:
            await client.call(name)
        await client.notify("tools/call", {"name": "no id"})
    await local.audited(6, action="tools/call")
    arguments = ("audit", "--tenant", local.tenant, "--action", "tools/call")
    owner = {"app": local.app_of("owner")}
    text = local.cli(*arguments, "-o", "csv", **owner).stdout.removeprefix("\ufeff")
    assert {row["name"] for row in csv.DictReader(io.StringIO(text))} == {*exported.values(), "no id"}
    table = local.cli(*arguments, **owner).stdout
    assert "\x1b" not in table and len(table.splitlines()) == 7
