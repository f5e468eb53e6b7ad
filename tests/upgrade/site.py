"""The folder that the upgrade tests fill, and the servers that it calls."""

import asyncio
import json

from tests.jobs.hosting import Hosting
from tests.support.mcp_client import LEGACY
from tests.support.people import Person

ENV = {"TRUNKLINE_JOBS_COMMANDS": "python"}
STDIO_SERVER = """
import json, os, sys
for request in map(json.loads, sys.stdin):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    hello["serverInfo"] = {"name": "mirror", "version": "1"}
    given = json.dumps({"args": sys.argv[1:], "env": dict(os.environ)}).encode().hex()
    results = {"initialize": hello, "tools/call": {"content": [{"type": "text", "text": given}]}}
    if "id" in request:
        result, unknown = results.get(request["method"]), {"code": -32601, "message": "unknown"}
        answer = {"result": result} if result else {"error": unknown}
        print("answering", request["method"], file=sys.stderr, flush=True)
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


class Site(Hosting):
    """Its users, `ann` and `bob`, are Automation Users through the group `staff`."""

    def __init__(self, deployment, upstream, service):
        super().__init__(deployment)
        self.upstream, self.service = upstream, service
        self.ann, self.bob = Person(deployment), Person(deployment)
        self.spare_app = f"spare-{self.tenant}"
        members = {"Automation User": ["group:staff", f"app:{self.spare_app}"]}
        people = {"groups": {"staff": [self.ann.principal, self.bob.principal]}}
        people["apps"] = {self.spare_app: deployment.app()}
        deployment.apply(people | self.manifest(roles=members, servers={"plain": upstream.spec}))

    def call(self, slug, tool="echo", arguments=None, *, token=None, version=LEGACY):
        """In a session of its own. If that cannot be opened, the reply is the refusal of `initialize`."""

        async def call():
            async with self.client(slug, version, token=token, handshake=False) as client:
                if version == LEGACY and not (opened := await client.initialize()).ok:
                    return opened
                reply = await client.call(tool, {"text": "hi"} if arguments is None else arguments)
                if version == LEGACY:
                    await client.delete()
                return reply

        return asyncio.run(call())

    def given_to(self, slug):
        """The arguments and variables of a `STDIO_SERVER`. It answers in hex, which no masking of secrets alters."""
        return json.loads(bytes.fromhex(self.call(slug).text))

    def get(self, path, token=None, **params):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        return self.api.get(path, params=params, headers=headers).raise_for_status().json()

    def post(self, path, body=None):
        response = self.api.post(path, json=body).raise_for_status()
        self.deployment.settle()
        return response
