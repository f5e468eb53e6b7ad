"""A folder with a caller of each role, and a server whose tools can be redescribed."""

import functools
import secrets
import uuid

from testbed.wait import eventually
from tests.support.folder import Folder
from tests.support.mcp_client import LEGACY
from tests.support.upstream import Upstream

TOOLS_CHANGED = "notifications/tools/list_changed"
ROLES = {"other": "Automation User", "developer": "Automation Developer", "owner": "Folder Administrator"}


class Described(Upstream):
    """`definitions` adds keys to tools' entries, and `hints` to each list."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.definitions, self.hints = {}, {}

    async def _list_tools(self, call):
        page = await super()._list_tools(call)
        tools = [tool | self.definitions.get(tool["name"], {}) for tool in page["tools"]]
        return page | {"tools": tools} | (self.hints if call.modern else {})

    def listings(self):
        return sum(seen.message.get("method") == "tools/list" for seen in self.requests)


class Site(Folder):
    """The first `serve` creates it. Besides the folder's own app, there is one for each key of `ROLES`."""

    def __init__(self, deployment):
        self.deployment, self.tenant, self.key = deployment, f"t{secrets.token_hex(4)}", str(uuid.uuid4())
        self.app = self.app_of("caller")
        self.principal = f"app:{self.app}"
        self.path = f"/orgs/{deployment.org}/tenants/{self.tenant}/folders/{self.key}"
        self.gateways = deployment.replicas_of("gateway")
        self.token_of = functools.cache(lambda who: deployment.token(self.app_of(who)))
        self._created = False

    def app_of(self, who):
        return f"{who}-{self.tenant}"

    def serve(self, **servers):
        if self._created:
            return self.apply(servers=servers)
        self._created = True
        roles = {role: [f"app:{self.app_of(who)}"] for who, role in ROLES.items()}
        roles["Automation User"].append(self.principal)
        apps = {self.app_of(who): self.deployment.app() for who in ("caller", *ROLES)}
        return self.deployment.apply({"apps": apps, **self.manifest(roles=roles, servers=servers)})

    def client_of(self, who, slug, version=LEGACY, **options):
        return self.client(slug, version, token=self.token_of(who), **options)

    def ask(self, who, method, path, **options):
        """A request to the API, below the folder."""
        headers = {"authorization": f"Bearer {self.token_of(who)}"}
        return self.deployment.api.request(method, f"{self.path}/{path}", headers=headers, **options)

    def do(self, who, path, body=None):
        self.ask(who, "POST", path, json=body).raise_for_status()
        self.deployment.settle()

    def pending(self, slug):
        return {tool["name"]: tool for tool in self.ask("owner", "GET", f"servers/{slug}/pins").json()["pending"]}

    def approve(self, slug, *names):
        pending = self.pending(slug)
        self.do("owner", f"servers/{slug}/pins/approve", {"tools": {name: pending[name]["digest"] for name in names}})

    async def audited(self, count, **filters):
        """The events that match, oldest first, once there are this many."""

        def events():
            found = self.deployment.api.get("/orgs/acme/audit", params={"tenant": self.tenant, **filters}).json()
            return len(found["items"]) >= count and found["items"][::-1]

        return await eventually(events, f"{count} audit events with {filters}")


async def names(client, **options):
    """The tools of every page."""
    found, params = [], {}
    while True:
        page = (await client.request("tools/list", params, **options)).result
        found += [tool["name"] for tool in page["tools"]]
        if "nextCursor" not in page:
            return found
        params = {"cursor": page["nextCursor"]}


async def listening(client):
    """The stream on which changes of tools arrive, once it stands."""
    if not client.modern:
        return await client.get()
    stream = await client.request("subscriptions/listen", {"notifications": {"toolsListChanged": True}}, stream=True)
    assert (await stream.next_message())["method"] == "notifications/subscriptions/acknowledged"
    return stream
