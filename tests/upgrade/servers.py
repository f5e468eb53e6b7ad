"""What is called, and what it leaves. Each function stores something, and returns a check that it still holds."""

import json

from testbed.wait import wait_until
from tests.jobs.hosting import mcp_json
from tests.proxy.connectors.upstream import PETS
from tests.proxy.platform.conftest import samples
from tests.support.mcp_client import LEGACY, MODERN

from .site import STDIO_SERVER

ASSETS = {
    "Text": ({"text": "some text"}, "some text"),
    "Integer": ({"integer": 42}, "42"),
    "Boolean": ({"boolean": True}, "true"),
    "Secret": ({"secret": "the-assets-secret"}, "the-assets-secret"),
    "Credential": ({"credential": {"username": "ann", "password": "her-password"}}, "ann:her-password"),
}


def assets_queries_and_headers(site):
    headers = {"X-Key": "the-headers-key"} | {f"X-{name}": f"%ASSETS/{name}%" for name in ASSETS}
    keyed = {"type": "remote", "url": f"{site.upstream.url}?api_key=the-querys-key&v=2", "headers": headers}
    site.apply(assets={name: spec for name, (spec, _) in ASSETS.items()}, servers={"keyed": keyed})

    def check():
        for version in (LEGACY, MODERN):
            assert site.call("keyed", arguments={"text": "hi", "tag": "keyed"}, version=version).text == "hi"
            call = site.upstream.runs("keyed")[-1]
            assert (call.request.query_string, call.headers["x-key"]) == (
                "api_key=the-querys-key&v=2",
                "the-headers-key",
            )
            assert [call.headers[f"x-{name.lower()}"] for name in ASSETS] == [text for _, text in ASSETS.values()]

    return check


def arguments_and_variables(site):
    args = ["--api-key", "the-arguments-key", "postgresql://ann:her-password@db/x", "", "100%"]
    env = {"PGPASS": "the-variables-key", "FROM_ASSET": "%ASSETS/ForJob%"}
    command = {"type": "command", "command": "python", "args": ["-c", STDIO_SERVER, *args], "env": env}
    site.apply(assets={"ForJob": {"secret": "the-jobs-asset"}}, servers={"command": command})

    def check():
        given = site.given_to("command")
        assert given["args"] == args
        assert (given["env"]["PGPASS"], given["env"]["FROM_ASSET"]) == ("the-variables-key", "the-jobs-asset")

    return check


def packages_and_processes(site):
    for version in ("1.0.0", "2.0.0"):
        site.publish({"server.py": STDIO_SERVER, "mcp.json": mcp_json("python", "server.py", version)}, "app", version)
    process = {"package": "app", "version": "1.0.0", "env": {"KEY": "the-process-key"}}
    site.apply(processes={"app": process}, servers={"coded": {"type": "coded", "process": "app"}})

    def check():
        given = site.given_to("coded")
        assert (given["args"], given["env"]["KEY"]) == (["1.0.0"], "the-process-key")
        packages = site.get(f"{site.path}/packages")["items"]
        assert sorted(item["version"] for item in packages if item["name"] == "app") == ["1.0.0", "2.0.0"]

    return check


def results_of_agentic_processes(site):
    site.upload(samples()).raise_for_status()
    server = {"type": "platform", "tools": {"count": {"process": "count"}}, "wait": "1ms"}
    process = {"package": "samples", "entry": "count", "type": "agentic"}
    site.apply(processes={"count": process}, servers={"long": server})
    handle = site.call("long", "count", {"to": 2, "then_wait": 0.2}).result["structuredContent"]["handle"]

    def result():
        return site.call("long", "get_process_result", {"handle": handle}).result["structuredContent"]

    def check():
        assert result() == {"counted": 2}

    wait_until(lambda: "status" not in result(), "the process to end")
    return check


def connections_and_their_accounts(site):
    service, token = site.service, site.ann.login_token()
    step = {"stepId": "ask", "operationId": "whoami", "outputs": {"user": "$response.body#/user"}}
    flow = {"workflowId": "who", "steps": [step], "outputs": {"user": "$steps.ask.outputs.user"}}
    sources = [{"name": "pets", "url": "./pets.yaml", "type": "openapi"}]
    site.apply(
        connections={"api": service.connection(site.deployment), "mcp": {"mode": "perUser"}},
        connectors={"pets": {"openapi": PETS, "baseUrl": f"{service.url}/api", "connection": "api"}},
        apiWorkflows={"who": {"arazzo": {"arazzo": "1.0.1", "sourceDescriptions": sources, "workflows": [flow]}}},
        servers={
            "pets": {"type": "platform", "tools": {"whoami": {"apiWorkflow": "who"}}},
            "oauth": {"type": "remote", "url": f"{service.url}/mcp", "connection": "mcp"},
        },
    )
    for slug in ("pets", "oauth"):
        link = site.call(slug, "whoami", {}, token=token, version=MODERN).error["data"]["url"]
        service.connect(site.ann, link, "ann-upstream")
    site.deployment.settle()

    def check():
        service.oauth.expire("ann-upstream")  # so that the stored refresh tokens and client secrets are needed
        assert json.loads(site.call("pets", "whoami", {}, token=token).text) == {"user": "ann-upstream"}
        assert site.call("oauth", "whoami", {}, token=token).text == "ann-upstream"

    return check


def connectors_with_keys(site):
    base = {"openapi": f"{site.service.url}/openapi.yaml?key=the-documents-key", "baseUrl": f"{site.service.url}/api"}
    server = {"type": "platform", "tools": {"add": {"activity": "keyed.addPet"}}}
    site.apply(connectors={"keyed": base | {"headers": {"X-Key": "the-connectors-key"}}}, servers={"api": server})
    token = site.ann.login_token()

    def check():
        assert not site.call("api", "add", {"body": {"name": "Rex"}}, token=token).result.get("isError")
        assert site.service.requests[-1]["headers"]["x-key"] == "the-connectors-key"
        fetches = [seen["query"] for seen in site.service.requests if seen["path"] == "/openapi.yaml"]
        assert fetches[-1] == [["key", "the-documents-key"]]

    return check


def virtual_servers(site):
    site.apply(servers={"all": {"type": "virtual", "members": {"plain": {"tools": ["echo"]}}}})

    def check():
        assert site.call("all", "plain__echo").text == "hi"
        assert not site.call("all", "plain__fail").ok

    return check
