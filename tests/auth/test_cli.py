"""`trunkline auth`, `revoke` and `connect`."""

import json
import os
import re

import pytest

from testbed.process import Process
from testbed.replica import TRUNKLINE
from testbed.wait import wait_until
from tests.support.people import OAuthClient, Person, query_of, text_of
from trunkline_cli.api import credentials, logins
from trunkline_cli.api.credentials import Credentials
from trunkline_cli.errors import CommandError
from trunkline_common.identity.discovery import DEVICE_GRANT

from .support import assert_error, bearer, claims, ok


class Terminal:
    """A shell with no credentials in its environment."""

    def __init__(self, site, home):
        self.site = site
        self.home = home
        self.logins = home / "trunkline/logins.json"
        self.url = f"{site.deployment.url}/acme/{site.tenant}"
        unset = {f"TRUNKLINE_{name}": "" for name in ("URL", "CLIENT_ID", "CLIENT_SECRET")}
        self.env = unset | {"XDG_CONFIG_HOME": str(home), "BROWSER": "true"}

    def run(self, *arguments, **options):
        return self.site.deployment.cli(*arguments, env=self.env, **options)

    def auth(self, *arguments, decision="allow", **changes):
        """Runs the command while the user answers at the address that it prints."""
        command = [*TRUNKLINE, "auth", "--url", self.url, *arguments]
        with Process(command, self.home / "auth.log", self.env, cwd=self.home) as process:
            process.wait_for(lambda: re.search(r"^http\S+\n", process.log, re.M), "an address")
            user = self.site.user
            done = user.submit(user.visit(re.search(r"^http\S+", process.log, re.M)[0]), decision=decision)
            if done.is_redirect:
                back = done.headers["location"]
                user.http.get(back, params=query_of(back) | changes)
            return process.wait(), process.log


@pytest.fixture
def terminal(site, tmp_path):
    return Terminal(site, tmp_path)


def test_a_login_by_browser_is_kept_renewed_and_ended(site, terminal):
    status, output = terminal.auth()
    assert (status, output.splitlines()[-1]) == (0, f"Signed in to {terminal.url} as {site.user.name}.")
    assert terminal.logins.stat().st_mode & 0o777 == 0o600
    ((key, login),) = json.loads(terminal.logins.read_text()).items()
    said = claims(login)
    assert (said["aud"], said["exp"] - said["iat"]) == ("OrchestratorApiUserAccess", pytest.approx(3600, abs=1))
    terminal.logins.write_text(json.dumps({key: login | {"renew_at": 0}}))
    renewed = terminal.run("auth", "--print-token").stdout.strip()
    assert (renewed != login["access_token"], site.status(renewed)) == (True, 200)
    assert terminal.run("auth", "--logout").stdout == "Signed out.\n"
    assert site.status(renewed) == 401


def test_a_refusal_in_the_browser_ends_the_command(terminal):
    status, output = terminal.auth(decision="deny")
    assert (status, "The user refused" in output, terminal.logins.exists()) == (1, True, False)


def test_a_code_that_another_platform_issued_is_not_passed_on(terminal):
    status, output = terminal.auth(iss="https://other.example/identity_")
    assert (status, "answered by https://other.example" in output, terminal.logins.exists()) == (1, True, False)


def test_another_name_for_the_platform_is_refused_before_the_browser_opens(own, terminal):
    refused = terminal.run("auth", "--url", terminal.url.replace("127.0.0.1", "localhost"), check=False)
    assert (refused.returncode, "authorize" in refused.stderr) == (1, False)
    assert f"address is {own.url}; use that in the URL" in refused.stderr


def test_a_login_by_device_code_serves_later_commands(site, terminal):
    assert terminal.auth("--device")[0] == 0
    for client, expected in {
        "vscode": {"servers": {"one": {"type": "http", "url": site.one}}},
        "cursor": {"mcpServers": {"one": {"url": site.one}}},
        "claude": {"mcpServers": {"one": {"type": "http", "url": site.one}}},
    }.items():
        assert json.loads(terminal.run("connect", "one", "--client", client).stdout) == expected
    refused = terminal.run("revoke", "--app", "root", check=False)
    assert (refused.returncode, "not an administrator" in refused.stderr) == (1, True)


def test_a_device_code_waits_for_its_answer_and_works_once(own, site):
    cli = OAuthClient(own, "trunkline-cli")
    allowed, denied = ok(cli.post("deviceauthorization")), ok(cli.post("deviceauthorization"))

    def poll(device):
        return cli.post("token", grant_type=DEVICE_GRANT, device_code=device["device_code"])

    assert_error(poll(allowed), "authorization_pending", "not answered")
    wait_until(lambda: poll(allowed).json()["error"] == "slow_down")
    as_typed = allowed["user_code"].lower().replace("-", " ")
    page = site.user.visit(f"{allowed['verification_uri']}?user_code={as_typed}")
    assert allowed["user_code"] in text_of(page)
    site.user.submit(page, decision="allow")
    site.user.submit(site.user.visit(denied["verification_uri_complete"]), decision="deny")
    assert site.status(ok(poll(allowed))) == 200
    assert_error(poll(allowed), "invalid_grant", "has been used")
    assert_error(poll(denied), "access_denied", "refused")
    assert_error(poll({"device_code": "unknown"}), "expired_token", "Start again")
    assert "unknown, used or expired" in text_of(site.user.visit(allowed["verification_uri_complete"]))


def test_guessing_at_device_codes_is_throttled(own):
    guesser = Person(own)
    statuses = [guesser.visit("/identity_/device?user_code=AAAA-AAAA").status_code for _ in range(11)]
    assert statuses == [400] * 10 + [429]


def test_a_login_as_an_app_needs_its_secret(own, site, terminal):
    app = site.app(secrets=[own.secret])
    command = ("auth", "--url", terminal.url, "--client-id", app.id, "--client-secret")
    refused = terminal.run(*command, "wrong", check=False)
    assert (refused.returncode, "client id or secret is wrong" in refused.stderr) == (1, True)
    terminal.run(*command, own.secret)
    token = terminal.run("auth", "--print-token").stdout.strip()
    assert site.status(token) == 200
    own.cli("revoke", "--app", app.id)
    assert site.status(token) == 401


def test_an_app_in_the_environment_needs_no_browser_and_is_not_saved(own, terminal):
    result = own.cli("auth", env={"XDG_CONFIG_HOME": str(terminal.home), "BROWSER": "true"})
    assert ("as acme.root" in result.stdout, terminal.logins.exists()) == (True, False)


def test_a_projects_dotenv_cannot_name_a_file(tmp_path, monkeypatch):
    (tmp_path / "private").write_text("text")
    monkeypatch.setattr(credentials, "dotenv", lambda: {"TRUNKLINE_THING_FILE": str(tmp_path / "private")})
    assert credentials.setting("THING") is None
    monkeypatch.setenv("TRUNKLINE_THING_FILE", str(tmp_path / "private"))
    assert credentials.setting("THING") == "text"


@pytest.mark.parametrize("held", ["TRUNKLINE_ACCESS_TOKEN", "UIPATH_CLIENT_SECRET"])
def test_a_projects_dotenv_cannot_choose_where_the_environments_credentials_go(tmp_path, monkeypatch, held):
    url, environment = "https://cloned.example/acme/default", {"XDG_CONFIG_HOME": str(tmp_path)}
    monkeypatch.setattr(credentials, "dotenv", lambda: {"TRUNKLINE_URL": "HTTPS://Cloned.example:443/acme/default"})
    monkeypatch.setattr(os, "environ", environment)
    assert Credentials.load().url == url
    environment[held] = "mine"
    with pytest.raises(CommandError, match=r"only \.env names https://cloned\.example,"):
        Credentials.load()
    assert Credentials.load(url).url == url
    with logins.editing() as saved:
        saved["https://cloned.example/acme"] = logins.SavedLogin(url, "trunkline-cli")
    assert Credentials.load().url == url


def test_revoking_a_user_ends_all_that_they_hold_but_not_their_next_sign_in(own, fresh):
    user, client = fresh.user, fresh.register()
    tokens, code = client.tokens(user), client.code(user)
    held = [tokens, user.login_token(), user.personal_token()]
    own.cli("revoke", "--user", user.name.upper())
    assert [fresh.status(token) for token in held] == [401] * 3
    assert_error(client.refresh(tokens), "invalid_grant", "revoked")
    assert_error(client.exchange(code), "invalid_grant", "revoked")
    assert user.http.get(client.url()).headers["location"].startswith("/identity_/login")
    again = user.login_token()
    assert (fresh.status(again), ok(own.http.get("/api/v1/me/grants", headers=bearer(again)))["total"]) == (200, 1)
