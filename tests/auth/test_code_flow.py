"""Authorization, exchange, refresh and revocation."""

import html
import re

import pytest

from tests.support.people import OAuthClient, Person, query_of, text_of

from .support import Site, assert_error, bearer, claims, ok


def test_the_flow_gives_an_hours_token_for_one_server(own, site, client):
    answer = site.user.answer(client.url(resource=site.one, scope="OR.Execution offline_access made-up"))
    assert (answer["state"], answer["iss"]) == ("s 1&2", client.issuer)
    response = client.exchange(answer["code"], resource=site.one)
    tokens = ok(response)
    assert (tokens["token_type"], tokens["expires_in"], tokens["scope"]) == ("Bearer", 3600, "OR.Execution")
    assert response.headers["cache-control"] == "no-store"
    assert (site.status(tokens), site.status(tokens, site.two)) == (200, 401)
    assert not any(secret in own.logs() for secret in (answer["code"], tokens["access_token"], tokens["refresh_token"]))


@pytest.mark.parametrize(
    ("params", "code", "words"),
    [
        ({"response_type": "token"}, "unsupported_response_type", "must be code"),
        ({"response_type": None}, "invalid_request", "response_type is required"),
        ({"response_mode": "fragment"}, "invalid_request", "must be query"),
        ({"code_challenge": None}, "invalid_request", "Use PKCE"),
        ({"code_challenge_method": "plain"}, "invalid_request", "S256"),
        ({"code_challenge_method": None}, "invalid_request", "S256"),
        ({"code_challenge": "short"}, "invalid_request", "base64url"),
        ({"resource": "https://elsewhere.example/mcp"}, "invalid_target", "must be a server's URL"),
        ({"resource": "http://["}, "invalid_target", "must be a server's URL"),
        ({"prompt": "none"}, "login_required", "every time"),
    ],
)
def test_a_bad_request_goes_back_to_the_client_with_state_and_issuer(own, client, params, code, words):
    back = own.http.get(client.url(**params)).headers["location"]
    answer = query_of(back)
    assert back.startswith(f"{client.callback}?")
    assert words in answer.pop("error_description")
    assert answer == {"error": code, "state": "s 1&2", "iss": client.issuer}


@pytest.mark.parametrize(
    "params", [{"client_id": "nobody"}, {"client_id": None}, {"redirect_uri": "https://a.example"}]
)
def test_nothing_is_sent_to_an_unchecked_uri(own, client, params):
    page = own.http.get(client.url(**params))
    assert (page.status_code, page.headers.get("location")) == (400, None)


def test_registering_does_not_make_an_open_redirect(own, site):
    client = site.register(redirect_uris=["https://stranger.example/cb"])
    page = own.http.get(client.url(response_type="token"))
    assert (page.status_code, page.headers.get("location")) == (400, None)
    link = re.search(r'href="([^"]*)">Back to stranger.example<', page.text)[1]
    assert query_of(html.unescape(link))["error"] == "unsupported_response_type"
    assert site.user.answer(client.url(), "deny")["error"] == "access_denied"


def test_a_code_works_once_and_its_reuse_ends_the_tokens(site, client):
    code = client.code(site.user)
    tokens = ok(client.exchange(code))
    assert_error(client.exchange(code, code_verifier="x" * 43), "invalid_grant", "does not match")
    assert site.status(tokens) == 200
    assert_error(client.exchange(code), "invalid_grant", "has been used")
    assert site.status(tokens) == 401
    assert_error(client.refresh(tokens), "invalid_grant", "revoked")


@pytest.mark.parametrize(
    ("form", "code", "words"),
    [
        ({"code_verifier": "x" * 43}, "invalid_grant", "does not match"),
        ({"code_verifier": None}, "invalid_grant", "code_verifier"),
        ({"redirect_uri": "http://127.0.0.1:1/callback"}, "invalid_grant", "redirect_uri"),
        ({"grant_type": "password"}, "unsupported_grant_type", "authorization_code"),
        ({"grant_type": "client_credentials"}, "unauthorized_client", "may not use"),
        ({"grant_type": None}, "invalid_request", "grant_type is required"),
        ({"redirect_uri": ["a", "b"]}, "invalid_request", "only once"),
    ],
)
def test_a_bad_exchange_is_told_why(site, client, form, code, words):
    assert_error(client.exchange(client.code(site.user), **form), code, words)


def test_the_token_endpoint_takes_posted_forms(own, client):
    assert_error(own.http.post(f"{client.path}/token", json={}), "invalid_request", "x-www-form-urlencoded")
    assert_error(own.http.get(f"{client.path}/token"), "invalid_request", "Use POST", 405)
    assert_error(client.exchange("\0\u20ac"), "invalid_grant", "unknown")
    assert_error(client.refresh({"refresh_token": "\0\u20ac"}), "invalid_grant", "unknown")


def test_codes_and_tokens_are_no_use_to_another_client(site, client):
    other, tokens = site.register(), client.tokens(site.user)
    other.verifier = client.verifier
    assert_error(other.exchange(client.code(site.user)), "invalid_grant", "another client")
    assert_error(other.refresh(tokens), "invalid_grant", "another client")
    for name in ("access_token", "refresh_token"):
        assert_error(other.post("revoke", token=tokens[name]), "invalid_grant", "another client")
    assert site.status(ok(client.refresh(tokens))) == 200


def test_each_spelling_of_a_resource_gives_the_same_binding(site, client):
    origin = site.deployment.url
    for resource in (
        site.one + "/",
        site.one.replace(origin, origin.upper()),
        site.one.replace(site.key, site.key.upper()),
    ):
        tokens = ok(client.exchange(client.code(site.user, resource=resource), resource=resource))
        assert claims(tokens)["resource"] == site.one
    code = client.code(site.user, resource=site.one)
    assert_error(client.exchange(code, resource=site.two), "invalid_target", site.one)


def test_a_resource_must_be_a_server_of_the_tenant(site, client):
    for resource in (site.url("missing"), site.one.replace(site.tenant, "default"), site.one + "#part"):
        assert site.user.answer(client.url(resource=resource))["error"] == "invalid_target"


def test_consent_tells_a_user_with_no_role_nothing_of_the_folder(own, site, client):
    outsider = Person(own)
    real, missing = (text_of(outsider.visit(client.url(resource=site.url(slug)))) for slug in ("one", "missing"))
    assert real.replace("server one", "server missing") == missing
    assert "You have no role" in real


def test_without_a_resource_a_grant_opens_its_tenant_alone(own, site, client, upstream):
    other = Site(own, upstream)
    other.members.append(site.user.principal)
    other.apply()
    tokens = client.tokens(site.user)
    assert [site.status(tokens, url) for url in (site.one, site.two, other.one)] == [200, 200, 401]
    narrowed = ok(client.refresh(tokens, resource=site.two))
    assert [site.status(narrowed, url) for url in (site.one, site.two)] == [401, 200]
    assert_error(client.refresh(narrowed, resource=other.one), "invalid_target", "consented to")


def test_a_refresh_rotates_and_never_widens(own, site, client):
    first = client.tokens(site.user, resource=site.one, scope="OR.Execution")
    for form, code in [
        ({"scope": "OR.Execution OR.Jobs"}, "invalid_scope"),
        ({"scope": "OR.Default"}, "invalid_scope"),
        ({"resource": site.two}, "invalid_target"),
        ({"resource": f"{own.url}/acme/{site.tenant}"}, "invalid_target"),
    ]:
        assert_error(client.refresh(first, **form), code, "Authorize again")
    second = ok(client.refresh(first))
    assert second["refresh_token"] != first["refresh_token"]
    assert (second["scope"], site.status(second), site.status(second, site.two)) == ("OR.Execution", 200, 401)


@pytest.mark.parametrize("which", ["access_token", "refresh_token"])
def test_revoking_either_token_ends_the_grant(site, client, which):
    tokens, bystander = client.tokens(site.user), client.tokens(site.user)
    for token in (tokens[which], tokens[which], "unknown"):
        assert client.post("revoke", token=token).status_code == 200
    assert (site.status(tokens), site.status(bystander)) == (401, 200)
    assert_error(client.refresh(tokens), "invalid_grant", "revoked")


def test_a_user_sees_and_ends_their_own_grants_only(own, fresh):
    client = fresh.register()
    tokens, login = client.tokens(fresh.user, resource=fresh.one), bearer(fresh.user.login_token())
    (grant,) = [item for item in ok(own.http.get("/api/v1/me/grants", headers=login))["items"] if item["kind"] == "mcp"]
    assert (grant["name"], grant["resource"]) == ("Test IDE", fresh.one)
    path = f"/api/v1/me/grants/{grant['id']}"
    assert own.http.delete(path, headers=bearer(Person(own).login_token())).status_code == 404
    assert own.http.delete(path, headers=login).status_code == 204
    assert fresh.status(tokens) == 401


def test_a_login_to_an_unknown_organization_ends_with_the_reason(own, site):
    cli = OAuthClient(own, "trunkline-cli")
    assert "no organization ACME" in site.user.answer(cli.url(org="ACME"))["error_description"]
    assert_error(cli.post("deviceauthorization", org="ACME"), "invalid_request", "no organization ACME")
