import functools

import pytest

from tests.support.folder import Folder
from tests.support.people import Person

from .upstream import Service


class User(Person):
    @functools.cached_property
    def token(self):
        return self.login_token()

    def api(self, method, path):
        return self.http.request(method, f"/api/v1{path}", headers={"authorization": f"Bearer {self.token}"})


@functools.cache
def users_of(deployment):
    """Two users, and a developer."""
    users = [User(deployment, declare=False) for _ in range(3)]
    deployment.apply({"users": {name: entry for user in users for name, entry in user.entry.items()}})
    return users


def folder_for(deployment, **content):
    ann, bob, developer = users_of(deployment)
    folder = Folder(deployment)
    members = [ann.principal, bob.principal, f"app:{folder.app}"]
    folder.apply(roles={"Automation User": members, "Automation Developer": [developer.principal]}, **content)
    return folder


def pets_folder(deployment, service, mode="perUser"):
    """The server `pets` has a connector's activities, and `remote` is the SDK's server. Both need an account."""
    return folder_for(
        deployment,
        connections={"api": service.connection(deployment, mode), "mcp": {"mode": mode}},
        connectors={"pets": {"openapi": f"{service.url}/openapi.yaml", "connection": "api"}},
        servers={
            "pets": {"type": "platform", "tools": {"*": {"activity": "pets.*"}}},
            "remote": {"type": "remote", "url": f"{service.url}/mcp", "connection": "mcp"},
        },
    )


def refusal_of(folder, **content):
    """What applying this to the folder is refused with."""
    file = folder.deployment.manifest_file(folder.manifest(**content))
    response = folder.deployment.api.post("/apply", json={"manifest": file.read_text()})
    assert response.status_code in (409, 422), response.text
    return response.text


@pytest.fixture(scope="package")
def service():
    with Service() as running:
        yield running
