import json

from testbed.wait import eventually
from tests.support.checks import assert_failure, assert_works
from tests.support.mcp_client import MODERN

from .support import names


async def test_a_disabled_server_refuses_everywhere_ends_its_calls_and_survives_an_apply(site, upstream, tag):
    spec = upstream.spec | {"headers": {"X-Token": "kept-secret"}}
    site.serve(mock=spec, both={"type": "virtual", "members": {"mock": {}}})
    developer = {"app": site.app_of("developer")}
    async with site.client("mock") as client, site.client("both", MODERN) as virtual:
        held = [
            await caller.call(tool, {"tag": tag}, meta={"progressToken": 1}, stream=True)
            for caller, tool in ((client, "hold"), (virtual, "mock__hold"))
        ]
        await eventually(lambda: len(upstream.runs(tag)) == 2)
        assert site.ask("other", "POST", "servers/mock/disable").status_code == 403
        site.cli("server", "disable", "mock", **developer)
        for reply in held:
            assert_failure(await reply.read(), "server_disabled", "unknown")
        await eventually(lambda: all(call.cancelled for call in upstream.runs(tag)), "the server to be told")
        site.serve(mock=spec | {"description": "applied since"})
        site.ask("developer", "PUT", "servers/mock", json=spec).raise_for_status()
        manifest = {"apiVersion": "trunkline/v1", "org": "acme", **site.manifest(servers={"mock": spec})}
        manifest["tenants"][site.tenant]["folders"]["Shared"]["servers"]["both"] = {
            "type": "virtual",
            "members": {"mock": {}},
        }
        headers = {"authorization": f"Bearer {site.token_of('developer')}"}
        pruned = site.deployment.api.post("/apply?prune=true", json={"manifest": json.dumps(manifest)}, headers=headers)
        assert pruned.json()["changes"] == []
        site.deployment.settle()
        for gateway in site.gateways:
            assert_failure(await client.call("echo", url=site.url("mock", gateway)), "server_disabled", status=503)
        assert_failure(await virtual.call("mock__echo"), "server_disabled", status=503)
        assert await names(virtual) == []
        assert site.ask("caller", "GET", "servers/mock/can-i?tool=echo").json()["allowed"] is False
        site.cli("server", "enable", "mock", **developer)
        site.deployment.settle()
        await assert_works(client)
    assert upstream.executions[-1].headers["x-token"] == "kept-secret"


async def test_a_manifest_that_states_the_key_sets_it(local, upstream):
    local.serve(mock=upstream.spec | {"disabled": True})
    async with local.client("mock", MODERN) as client:
        assert_failure(await client.call("echo"), "server_disabled")
        local.serve(mock=upstream.spec | {"disabled": False})
        await assert_works(client)
