"""A user who signs in through the real pages, and an OAuth client, both over plain HTTP and with no browser."""

import html
import re
import secrets
import ssl
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx

from trunkline_common.base.pkce import challenge_of

CALLBACK = "http://127.0.0.1/callback"
_NO_TRUST = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading the system's certificates takes longer than a sign-in


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.text)).split())


class Person:
    """A new user, with a cookie jar. With `declare=False`, the caller puts `entry` into a manifest's `users`."""

    def __init__(self, deployment, name=None, *, org=None, declare=True, **fields):
        self.deployment = deployment
        self.org = org or deployment.org
        self.name = name or f"{secrets.token_hex(4)}@example.com"
        self.principal = f"user:{self.name}"
        self.password = secrets.token_urlsafe(12)
        self.entry = {self.name: {"password": self.password, **fields}}
        self.http = httpx.Client(
            base_url=deployment.url,
            timeout=60,
            trust_env=False,
            verify=_NO_TRUST,
            limits=httpx.Limits(max_keepalive_connections=0),
        )
        if declare:
            deployment.apply({"users": self.entry})

    def submit(self, page, headers=None, **fields):
        """Send a page's form, with its hidden fields."""
        hidden = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)">', page.text)
        form = {name: html.unescape(value) for name, value in hidden} | fields
        return self.http.post(page.url, data=form, headers=headers)

    def try_password(self, password=None, *, headers=None, **query):
        page = self.http.get("/identity_/login", params={"org": self.org} | query)
        return self.submit(page, headers, username=self.name, password=password or self.password)

    def visit(self, url):
        """Open a page, and sign in if it asks. A redirect to anywhere else is returned, not followed."""
        response = self.http.get(url)
        if response.headers.get("location", "").startswith("/identity_/login"):
            signed_in = self.try_password(**query_of(response.headers["location"]))
            assert signed_in.status_code == 303, text_of(signed_in)
            response = self.http.get(signed_in.headers["location"])
        return response

    def answer(self, url, decision="allow"):
        """What the client's callback receives after this authorization request."""
        response = self.visit(url)
        if response.status_code == 200:
            response = self.submit(response, decision=decision)
        assert response.status_code == 303, text_of(response)
        return query_of(response.headers["location"])

    def login_token(self):
        """An access token, as `trunkline auth` gets one."""
        return OAuthClient(self.deployment, "trunkline-cli").tokens(self, org=self.org)["access_token"]

    def personal_token(self, *scopes):
        order = {"name": "test"} | ({"scopes": scopes} if scopes else {})
        bearer = {"authorization": f"Bearer {self.login_token()}"}
        response = self.deployment.http.post("/api/v1/me/tokens", json=order, headers=bearer)
        assert response.status_code == 201, response.text
        return response.json()["token"]


class OAuthClient:
    """A client of a tenant's authorization server or, with no `tenant`, of the platform's. None drops a parameter."""

    def __init__(self, deployment, client_id, tenant=None, *, org=None, secret=None, callback=CALLBACK):
        self.deployment = deployment
        self.id = client_id
        self.secret = secret
        self.callback = callback
        self.verifier = secrets.token_urlsafe(32)
        self.path = f"/identity_/{org or deployment.org}/{tenant}/oauth" if tenant else "/identity_/connect"
        self.issuer = deployment.url + self.path.rpartition("/")[0]

    @classmethod
    def register(cls, deployment, tenant, *, org=None, **metadata):
        client = cls(deployment, None, tenant, org=org)
        response = client.introduce(**metadata)
        assert response.status_code == 201, response.text
        about = response.json()
        client.id, client.secret = about["client_id"], about.get("client_secret")
        client.callback = about["redirect_uris"][0]
        return client

    def introduce(self, headers=None, **metadata):
        about = {"client_name": "Test IDE", "redirect_uris": [self.callback]} | metadata
        return self.deployment.http.post(f"{self.path}/register", json=about, headers=headers)

    def url(self, **params):
        """An authorization request."""
        usual = {"response_type": "code", "client_id": self.id, "redirect_uri": self.callback, "state": "s 1&2"}
        proof = {"code_challenge": challenge_of(self.verifier), "code_challenge_method": "S256"}
        return f"{self.deployment.url}{self.path}/authorize?{urlencode(_given(usual | proof | params))}"

    def post(self, endpoint, *, via=None, auth=None, **form):
        form = {"client_id": self.id, "client_secret": self.secret} | form
        url = f"{(via or self.deployment).url}{self.path}/{endpoint}"
        return self.deployment.http.post(url, data=_given(form), auth=auth)

    def exchange(self, code, **form):
        usual = {"grant_type": "authorization_code", "redirect_uri": self.callback, "code_verifier": self.verifier}
        return self.post("token", code=code, **usual | form)

    def refresh(self, tokens, **form):
        return self.post("token", grant_type="refresh_token", refresh_token=tokens["refresh_token"], **form)

    def code(self, person, **params):
        answer = person.answer(self.url(**params))
        assert "code" in answer, answer
        return answer["code"]

    def tokens(self, person, **params):
        """The token response at the end of the whole flow."""
        response = self.exchange(self.code(person, **params))
        assert response.status_code == 200, response.text
        return response.json()


def _given(params):
    return {name: value for name, value in params.items() if value is not None}
