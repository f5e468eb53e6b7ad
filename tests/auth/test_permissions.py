"""Every kind of token, with every role and scope, at every type of server in every place."""

import asyncio
import itertools
import secrets
import uuid
from typing import NamedTuple

import pytest

from testbed.background import run_in_background
from testbed.deployment import ADMIN, merge
from tests.support.people import CALLBACK, OAuthClient, Person
from trunkline_common.base.keys import Keyring
from trunkline_common.identity.minting import MINT_PATH, REQUEST_CONTEXT, TOKEN_CONTEXT, MintRequest
from trunkline_common.model.resource import kinds
from trunkline_runtime.tunnel.dialer import Dialer

from .support import ON, bearer, echo, ok

pytestmark = pytest.mark.timeout(900)
EXECUTION, JOBS, BOTH, DEFAULT = "OR.Execution", "OR.Jobs", "OR.Execution OR.Jobs", "OR.Default"
NAMED = (EXECUTION, JOBS, BOTH)
NO_ROLE = "No role"
# The requirements, stated afresh. In each pair: whether a server may be reached, and whether a job may be started.
ROLES = {
    NO_ROLE: (False, False),
    "Automation User": (True, True),
    "Automation Developer": (True, True),
    "Folder Administrator": (True, False),
}
SCOPES = {EXECUTION: (True, False), JOBS: (False, True), BOTH: (True, True), DEFAULT: (True, True)}
STARTS_JOBS = {
    "remote": False,
    "command": True,
    "coded": True,
    "platform": False,
    "virtual": False,
    "self-hosted": False,
}
ADMITTED = 405, "method_not_allowed"


class Place(NamedTuple):
    org: str
    tenant: str


async def _register_runtime(cluster, place, folder_key, token):
    """A self-hosted server cannot be declared. It stays after its runtime has left."""
    params, welcomed = {"tenant": place.tenant, "folder": folder_key, "slug": "self-hosted"}, asyncio.Future()
    dialer = Dialer(cluster.url, "runtime", params, None, lambda _: token, on_connect=welcomed.set_result)
    running = asyncio.create_task(dialer.run())
    (first,), _ = await asyncio.wait([running, welcomed], return_when=asyncio.FIRST_COMPLETED)
    running.cancel()
    first.result()


class World:
    """Three like places. Each has a folder per role, named for it, in which one user and one app hold that role."""

    def __init__(self, cluster, upstream):
        self.cluster = cluster
        self.name = name = f"p{secrets.token_hex(4)}"
        self.user = Person(cluster, declare=False, admin=True)
        self.keys = {role: str(uuid.uuid4()) for role in ROLES}
        self.home, self.other_tenant = Place(cluster.org, name), Place(cluster.org, f"{name}-other")
        self.other_org = Place(name, name)
        servers = {
            "remote": upstream.spec,
            "command": {"type": "command", "command": "npx", "args": ["never-started"]},
            "coded": {"type": "coded", "process": "code"},
            "platform": {"type": "platform"},
            "virtual": {"type": "virtual", "members": {"remote": {}}},
        }
        folders = {
            role: {"key": key, "servers": servers, "processes": {"code": {"package": "code"}}}
            | ({} if role == NO_ROLE else {"roles": {role: [self.user.principal, f"app:{name}"]}})
            for role, key in self.keys.items()
        }
        tenant = {"policies": ON, "folders": folders}
        app = cluster.app(userScopes=[EXECUTION, JOBS], redirectUris=[CALLBACK])
        people = {"users": self.user.entry, "apps": {name: app}}
        cluster.add_org(name, merge(people, {"apps": {ADMIN: cluster.app(admin=True)}, "tenants": {name: tenant}}))
        cluster.apply(people | {"tenants": {name: tenant, self.other_tenant.tenant: tenant}})
        for place, key in itertools.product((self.home, self.other_tenant, self.other_org), self.keys.values()):
            run_in_background(_register_runtime(cluster, place, key, cluster.token(org=place.org)))
        cluster.settle()
        self.app = OAuthClient(cluster, f"{cluster.org}.{name}", secret=cluster.secret)
        self.ide = OAuthClient.register(cluster, name)
        self._gateways = itertools.cycle(cluster.replicas_of("gateway"))

    def url(self, place, role, slug, via=None):
        return f"{(via or self.cluster).url}/{place.org}/{place.tenant}/agenthub_/mcp/{self.keys[role]}/{slug}"

    def token(self, kind, scope, resource=None):
        match kind:
            case "login":
                return self.user.login_token()
            case "personal":
                return self.user.personal_token(*scope.split())
            case "app":
                return self.cluster.token(self.name, scope)
            case "app for a user":
                return self.app.tokens(self.user, scope=scope)
            case "ide":
                return self.ide.tokens(self.user, scope=scope, resource=resource)
            case "robot":  # ordered as the jobs service does it, for a folder in which nobody has a role
                keys = Keyring([self.cluster.keys["TRUNKLINE_STORE_KEYS"]])
                return keys.open(self.order_robot_token(keys).content, TOKEN_CONTEXT).decode()

    def order_robot_token(self, keys):
        folder = {"org": "acme", "tenant": self.name, "folder": self.keys[NO_ROLE]}
        order = MintRequest(scheme="robot", sid="job", lifetime=600, revision=0, **folder)
        return self.cluster.http.post(MINT_PATH, content=keys.seal(order.model_dump_json().encode(), REQUEST_CONTEXT))

    def answer(self, token, place, role, slug):
        """Access is decided before the HTTP method is looked at, so PUT learns the decision and starts no job."""
        url = self.url(place, role, slug, next(self._gateways))
        response = self.cluster.http.put(url, headers=bearer(token))
        answer = response.status_code, response.json()["error"]["data"]["reason"]
        if slug == "remote":
            called = echo(self.cluster, url, token)
            assert "through the gateway" in called.text if answer == ADMITTED else called.status_code == answer[0]
        return answer


@pytest.fixture(scope="module")
def world(cluster, upstream):
    return World(cluster, upstream)


def _expected(scope, role, server_type):
    def enough(reach, start):
        return reach and (start or not STARTS_JOBS[server_type])

    if not enough(*SCOPES[scope]):
        return 403, "insufficient_scope"
    return ADMITTED if enough(*ROLES[role]) else (403, "forbidden")


REFUSED = 401, "token_invalid"
CELLS = list(itertools.product(ROLES, STARTS_JOBS))
UNBOUND = [
    ("login", DEFAULT),
    *itertools.product(["personal"], NAMED),
    *itertools.product(["app", "app for a user"], SCOPES),
]


def test_the_table_has_every_type_of_server():
    assert set(STARTS_JOBS) == set(kinds()["server"].spec.types)


@pytest.mark.parametrize(("kind", "scope"), [*UNBOUND, *itertools.product(["ide"], NAMED)])
def test_scope_and_role_must_both_allow_it(world, kind, scope):
    token = world.token(kind, scope)
    reach = [world.home] if kind == "ide" else [world.home, world.other_tenant]
    for place in (world.home, world.other_tenant, world.other_org):
        expected = {cell: _expected(scope, *cell) if place in reach else REFUSED for cell in CELLS}
        assert {cell: world.answer(token, place, *cell) for cell in CELLS} == expected, place


@pytest.mark.parametrize("scope", NAMED)
def test_a_token_for_one_server_opens_no_other(world, scope):
    for role, slug in CELLS:
        token = world.token("ide", scope, world.url(world.home, role, slug))
        assert world.answer(token, world.home, role, slug) == _expected(scope, role, slug), (role, slug)
        other_role, other_slug = next(cell for cell in reversed(CELLS) if cell[0] != role and cell[1] != slug)
        for elsewhere in [
            (world.home, role, other_slug),
            (world.home, other_role, slug),
            (world.other_tenant, role, slug),
            (world.other_org, role, slug),
        ]:
            assert world.answer(token, *elsewhere) == REFUSED, (role, slug, elsewhere)


def test_a_robot_reaches_its_own_folder_alone(world):
    token = world.token("robot", None)
    for place in (world.home, world.other_tenant, world.other_org):
        for role, slug in CELLS:
            own_folder = (place, role) == (world.home, NO_ROLE)
            expected = ADMITTED if own_folder else REFUSED if place == world.other_org else (403, "forbidden")
            assert world.answer(token, place, role, slug) == expected, (place, role, slug)


def test_the_keys_that_a_gateway_holds_order_no_token(world):
    assert world.order_robot_token(Keyring([world.cluster.keys["TRUNKLINE_BUS_KEYS"]])).status_code == 403


@pytest.mark.parametrize("to", ["server", "tenant"])
def test_a_bound_token_opens_nothing_in_the_api(world, to):
    """Though its user is an administrator."""
    token = world.token("ide", BOTH, world.url(world.home, "Automation User", "remote") if to == "server" else None)
    operations = [
        (method, path.replace("{org}", "acme").replace("{tenant}", world.name))
        for path, methods in ok(world.cluster.http.get("/api/v1/openapi.json"))["paths"].items()
        for method in methods
    ]
    assert len(operations) > 20
    for method, path in operations:
        path = path if path.startswith("/api/v1") else f"/api/v1{path}"
        assert world.cluster.http.request(method, path, headers=bearer(token)).status_code == 401, (method, path)


@pytest.mark.parametrize(
    ("kind", "scope"), [("personal", BOTH), ("app", DEFAULT), ("app for a user", DEFAULT), ("robot", None)]
)
def test_no_token_mints_a_stronger_one(world, kind, scope):
    """Though the user is an administrator."""
    http, headers = world.cluster.http, bearer(world.token(kind, scope))
    attempts = [
        http.post("/api/v1/me/tokens", json={"name": "more"}, headers=headers),
        http.post("/api/v1/orgs/acme/apps/root/secrets", headers=headers),
        http.put("/api/v1/orgs/acme/apps/mine", json=world.cluster.app(admin=True), headers=headers),
        http.put(f"/api/v1/orgs/acme/users/{world.user.name}", json={"password": "one that I know"}, headers=headers),
        http.post(MINT_PATH, json={"scheme": "identity", "org": "acme"}, headers=headers),
    ]
    assert [response.status_code for response in attempts] == [403] * 5
    assert http.get(world.ide.url(), headers=headers).headers["location"].startswith("/identity_/login")
