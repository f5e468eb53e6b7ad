"""External apps in their three forms, and personal access tokens."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.people import CALLBACK

from .support import assert_error, bearer, claims, ok

SECRET = "a secret+with/odd:%41 signs"
PRODUCT = "https://product.example/oauth/callback"


def _credentials(app, **form):
    return app.post("token", grant_type="client_credentials", **form)


def test_an_app_acts_as_itself_within_its_scopes(site):
    app = site.app(secrets=[SECRET], applicationScopes=["OR.Execution"])
    by_basic = ok(_credentials(app, client_id=None, client_secret=None, auth=(app.id, SECRET)))
    assert (by_basic["scope"], "refresh_token" in by_basic, site.status(by_basic)) == ("OR.Execution", False, 200)
    assert site.status(ok(_credentials(app, scope="OR.Default"))) == 200
    assert_error(_credentials(app, scope="OR.Jobs"), "invalid_scope", "applicationScopes do not include OR.Jobs")
    bound = ok(_credentials(app, resource=site.two))
    assert (site.status(bound), site.status(bound, site.two)) == (401, 200)
    assert app.post("revoke", token=by_basic["access_token"]).status_code == 200
    assert (site.status(by_basic), site.status(bound, site.two)) == (401, 200)


def test_a_wrong_secret_and_an_unknown_app_look_alike(site):
    app = site.app(secrets=[SECRET])
    forms = [{"client_secret": "wrong"}, {"client_secret": None}, {"client_id": "acme.nobody"}, {"client_id": "x"}]
    for form in forms:
        assert_error(_credentials(app, **form), "invalid_client", "The client id or secret is wrong", 401)


def test_guessing_is_throttled_but_cannot_lock_out_a_long_secret(site):
    app = site.app(secrets=["too short", SECRET])
    assert _credentials(app).status_code == 200
    with ThreadPoolExecutor(20) as pool:
        statuses = pool.map(lambda n: _credentials(app, client_secret=f"guess {n}").status_code, range(70))
    assert Counter(statuses) == {401: 50, 429: 20}
    assert_error(_credentials(app), "temporarily_unavailable", "Too many failed attempts", 429)
    assert _credentials(app, client_secret=SECRET).status_code == 200


def test_two_secrets_are_live_during_rotation(own, site):
    app = site.app(secrets=[SECRET], applicationScopes=["OR.Execution"])
    path = f"/orgs/acme/apps/{app.id.removeprefix('acme.')}/secrets"
    assert own.api.delete(f"{path}/0").status_code == 422
    newer = ok(own.api.post(path))["secret"]
    assert own.api.post(path).status_code == 422
    assert [_credentials(app, client_secret=secret).status_code for secret in (SECRET, newer)] == [200, 200]
    assert own.api.delete(f"{path}/0").status_code == 204
    assert [_credentials(app, client_secret=secret).status_code for secret in (SECRET, newer)] == [401, 200]


def test_a_confidential_app_acts_for_a_user_without_pkce(own, site):
    app = site.app(secrets=[SECRET], userScopes=["OR.Execution"], redirectUris=[PRODUCT])
    code = app.code(site.user, code_challenge=None, code_challenge_method=None, scope="OR.Execution offline_access")
    assert_error(app.exchange(code, code_verifier=None, client_secret=None), "invalid_client", "secret", 401)
    tokens = ok(app.refresh(ok(app.exchange(code, code_verifier=None))))
    assert site.status(tokens) == 200
    assert ok(own.http.get("/api/v1/me", headers=bearer(tokens)))["principal"] == site.user.principal
    assert_error(_credentials(app), "unauthorized_client", "applicationScopes")
    assert site.user.answer(app.url(scope="OR.Jobs"))["error"] == "invalid_scope"
    stripped = app.code(site.user, code_challenge=None)
    assert_error(app.exchange(stripped), "invalid_grant", "had no code_challenge")


def test_a_public_app_needs_pkce(site):
    app = site.app(userScopes=["OR.Execution", "OR.Jobs"], redirectUris=[CALLBACK])
    assert "Use PKCE" in site.user.answer(app.url(code_challenge=None))["error_description"]
    assert site.status(app.tokens(site.user)) == 200
    assert_error(_credentials(app), "unauthorized_client", "a secret")


@pytest.mark.parametrize("ending", ["revoke", "delete"])
def test_ending_an_app_ends_what_it_holds_for_users(own, site, ending):
    app = site.app(userScopes=["OR.Execution"], redirectUris=[CALLBACK])
    tokens, name = app.tokens(site.user), app.id.removeprefix("acme.")
    site.members.remove(f"app:{name}")
    site.apply()
    path = f"/orgs/acme/apps/{name}"
    assert (own.api.post(f"{path}/revoke") if ending == "revoke" else own.api.delete(path)).is_success
    assert (site.status(tokens), site.status(site.user.login_token())) == (401, 200)
    assert app.refresh(tokens).json()["error"] in ("invalid_grant", "invalid_client")


def test_a_personal_token_lasts_up_to_a_year_and_is_shown_once(own, site):
    login = bearer(site.user.login_token())
    made = ok(own.http.post("/api/v1/me/tokens", json={"name": "laptop", "days": 365}, headers=login))
    said = claims(made["token"])
    assert said["exp"] - said["iat"] == pytest.approx(365 * 86400, abs=2)
    assert (site.status(made["token"]), site.status(made["token"], site.two)) == (200, 200)
    listed = own.http.get("/api/v1/me/grants", headers=login).text
    assert ("laptop" in listed, made["token"] in listed) == (True, False)
    own.http.delete(f"/api/v1/me/grants/{made['id']}", headers=login)
    assert site.status(made["token"]) == 401


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ({"days": 366}, "within 365 days"),
        ({"days": 0}, "within 365 days"),
        ({"scopes": ["OR.Default"]}, "OR.Execution, OR.Jobs or both"),
        ({"scopes": []}, "OR.Execution, OR.Jobs or both"),
        ({"name": "a\0b"}, "printable"),
    ],
)
def test_a_personal_token_past_its_limits_is_refused(own, site, order, words):
    response = own.http.post("/api/v1/me/tokens", json={"name": "x"} | order, headers=bearer(site.user.login_token()))
    assert response.status_code == 422
    assert words in response.json()["error"]["message"]
