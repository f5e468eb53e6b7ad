"""From a server's URL to its authorization server."""

import re

import jwt
import pytest

from .support import echo, ok

RESOURCE = "/.well-known/oauth-protected-resource"


def _challenge(response):
    scheme, _, rest = response.headers["www-authenticate"].partition(" ")
    assert scheme == "Bearer"
    return dict(re.findall(r'(\w+)="([^"]*)"', rest))


@pytest.mark.parametrize(("token", "error"), [(None, {}), ("stale", {"error": "invalid_token"})])
def test_a_401_leads_to_the_servers_metadata(own, site, token, error):
    response = echo(own, site.one, token)
    address = own.url + RESOURCE + site.one.removeprefix(own.url)
    assert response.status_code == 401
    assert _challenge(response) == {"resource_metadata": address, "scope": "OR.Execution OR.Jobs", **error}
    assert ok(own.http.get(address)) == {
        "resource": site.one,
        "resource_name": "one",
        "authorization_servers": [f"{own.url}/identity_/acme/{site.tenant}"],
        "scopes_supported": ["OR.Execution", "OR.Jobs"],
        "bearer_methods_supported": ["header"],
    }


def test_metadata_repeats_the_url_as_the_client_has_it(own, site):
    pasted = site.one.replace(site.key, site.key.upper())
    assert ok(own.http.get(_challenge(echo(own, pasted, None))["resource_metadata"]))["resource"] == pasted


def test_a_403_asks_for_a_scope_only_if_one_would_help(own, site, client):
    response = echo(own, site.one, client.tokens(site.user, scope="OR.Jobs"))
    challenge = _challenge(response)
    assert (response.status_code, challenge["error"], challenge["scope"]) == (403, "insufficient_scope", "OR.Execution")
    assert ok(own.http.get(challenge["resource_metadata"]))["resource"] == site.one
    without_role = echo(own, site.one, own.token())
    assert (without_role.status_code, without_role.headers.get("www-authenticate")) == (403, None)


def test_a_url_cannot_add_to_the_challenge(own, site):
    challenge = _challenge(echo(own, site.url("a%22,error=%22b%0D%0A%E2%82%AC"), None))
    assert set(challenge) == {"resource_metadata", "scope"}


@pytest.mark.parametrize(
    ("path", "status", "words"), [("", 404, "server's path"), ("/acme/default/agenthub_/mcp/Shared/one", 400, "GUID")]
)
def test_metadata_of_what_is_no_server_url_says_so(own, path, status, words):
    response = own.http.get(RESOURCE + path)
    assert response.status_code == status
    assert words in response.json()["error"]["message"]


@pytest.mark.parametrize(
    "address",
    [
        "/.well-known/oauth-authorization-server/identity_/acme/default",
        "/.well-known/openid-configuration/identity_/acme/default",
        "/identity_/acme/default/.well-known/openid-configuration",
        "/identity_/acme/default/.well-known/oauth-authorization-server",
        "/.well-known/oauth-authorization-server/acme/default/agenthub_/mcp/key/slug",
    ],
)
def test_a_tenants_metadata_is_wherever_clients_look(deployment, address):
    metadata, issuer = ok(deployment.http.get(address)), f"{deployment.url}/identity_/acme/default"
    expected = {
        "issuer": issuer,
        "registration_endpoint": f"{issuer}/oauth/register",
        "client_id_metadata_document_supported": True,
        "code_challenge_methods_supported": ["S256"],
        "authorization_response_iss_parameter_supported": True,
    }
    assert expected.items() <= metadata.items()


def test_a_web_page_may_read_metadata_and_ask_for_tokens(own, site, client):
    asking = {"origin": "https://ide.example", "access-control-request-headers": "mcp-protocol-version"}
    for method, path in [
        ("GET", RESOURCE + site.one.removeprefix(own.url)),
        ("GET", f"/.well-known/oauth-authorization-server/identity_/acme/{site.tenant}"),
        ("POST", f"{client.path}/register"),
        ("POST", f"{client.path}/token"),
    ]:
        preflight = own.http.options(path, headers=asking | {"access-control-request-method": method})
        assert preflight.status_code == 200
        for response in (preflight, own.http.request(method, path, headers=asking)):
            assert response.headers["access-control-allow-origin"] == "*"


def test_each_scheme_has_its_audience_and_anyone_can_verify_it(own, site, client):
    metadata = ok(own.http.get("/identity_/.well-known/openid-configuration"))
    published = ok(own.http.get(metadata["jwks_uri"]))
    assert not any("d" in key for key in published["keys"])
    organizations = set()
    for token, audience in [
        (site.user.login_token(), "OrchestratorApiUserAccess"),
        (site.user.personal_token(), "UiPath.Orchestrator"),
        (own.token(), "UiPath.Orchestrator"),
        (client.tokens(site.user)["access_token"], "UiPath.Orchestrator"),
    ]:
        key = jwt.PyJWKSet.from_dict(published)[jwt.get_unverified_header(token)["kid"]]
        organizations.add(jwt.decode(token, key, ["ES256"], audience=audience, issuer=f"{own.url}/identity_")["prt_id"])
    assert len(organizations) == 1
