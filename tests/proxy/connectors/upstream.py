"""A service built on the official SDK: its authorization server, a protected MCP server, and a REST API."""

import asyncio
import secrets
import threading
import time
from pathlib import Path
from urllib.parse import urlencode

import httpx
import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from testbed.ports import free_port
from testbed.wait import wait_until

PETS = (Path(__file__).parent / "pets.yaml").read_text()


class Provider:
    """Refresh tokens work once. `refreshed` has the subject of each refresh that was tried."""

    def __init__(self, url):
        self.url = url
        self.clients, self.pending, self.codes, self.access, self.refresh = {}, {}, {}, {}, {}
        self.subjects, self.lifetimes, self.refreshed = {}, {}, []

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        self.pending[params.state] = (client, params)
        return f"{self.url}/login?state={params.state}"

    async def login(self, request):
        if "user" not in request.query_params:
            return HTMLResponse(
                f"<form><input name=user><input type=hidden name=state value={request.query_params['state']}>"
            )
        client, params = self.pending.pop(request.query_params["state"])
        code = secrets.token_hex(16)
        self.codes[code] = AuthorizationCode(
            code=code,
            expires_at=time.time() + 300,
            client_id=client.client_id,
            subject=request.query_params["user"],
            **params.model_dump(exclude={"state"}),
        )
        return RedirectResponse(
            f"{params.redirect_uri}?{urlencode({'code': code, 'state': params.state, 'iss': self.url})}"
        )

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, grant):
        facts = grant.model_dump(include={"client_id", "scopes", "resource", "subject"})
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        self.access[access] = AccessToken(token=access, **facts)
        self.refresh[refresh] = RefreshToken(token=refresh, **facts)
        self.subjects[refresh] = grant.subject
        return OAuthToken(
            access_token=access, refresh_token=refresh, expires_in=self.lifetimes.pop(grant.subject, 3600)
        )

    async def load_refresh_token(self, client, token):
        self.refreshed.append(self.subjects[token])
        await asyncio.sleep(0.3)  # so that callers overlap
        return self.refresh.pop(token, None)

    async def exchange_refresh_token(self, client, grant, scopes):
        return await self.exchange_authorization_code(client, grant)

    async def load_access_token(self, token):
        return self.access.get(token)

    def expire(self, subject, *, for_good=False):
        for tokens in (self.access, self.refresh) if for_good else (self.access,):
            for token in [token for token, held in tokens.items() if held.subject == subject]:
                del tokens[token]


class Service:
    """The API answers with what it received, unless `answers` holds something for the path."""

    def __init__(self):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.oauth = Provider(self.url)
        self.requests, self.answers = [], {}
        settings = AuthSettings(
            issuer_url=self.url,
            resource_server_url=f"{self.url}/mcp",
            validate_token_resource=True,
            required_scopes=["pets"],
            client_registration_options=ClientRegistrationOptions(enabled=True, valid_scopes=["pets"]),
        )
        server = MCPServer("pets", auth_server_provider=self.oauth, auth=settings, log_level="ERROR")

        @server.tool()
        def whoami() -> str:
            return get_access_token().subject

        server.custom_route("/login", ["GET"])(self.oauth.login)
        server.custom_route("/{rest:path}", ["GET", "POST", "DELETE"])(self._api)
        config = uvicorn.Config(server.streamable_http_app(), port=port, log_level="error", timeout_graceful_shutdown=1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, daemon=True)

    def __enter__(self):
        self._thread.start()
        wait_until(lambda: self._server.started, "the upstream to start")
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join(10)

    async def _api(self, request):
        path = request.scope["raw_path"].decode()
        seen = {
            "method": request.method,
            "path": path,
            "query": [list(pair) for pair in request.query_params.multi_items()],
            "headers": dict(request.headers),
            "body": (await request.body()).decode(),
        }
        self.requests.append(seen)
        if self.answers.get(path):
            return self.answers[path].pop(0)
        if path == "/openapi.yaml":
            return Response(PETS)
        if path == "/api/whoami":
            token = self.oauth.access.get(request.headers.get("authorization", "").removeprefix("Bearer "))
            return JSONResponse({"user": token.subject}) if token else Response(status_code=401)
        return JSONResponse(seen, 200 if path.startswith("/api/") else 404)

    def connection(self, deployment, mode="perUser"):
        """Register a client by hand, as an administrator would. Returns the manifest's entry."""
        client = OAuthClientInformationFull(
            client_id=secrets.token_hex(8),
            client_secret=secrets.token_hex(16),
            redirect_uris=[f"{deployment.url}/identity_/connections/callback"],
            token_endpoint_auth_method="client_secret_basic",
            scope="pets",
        )
        self.oauth.clients[client.client_id] = client
        urls = {"authorizationUrl": f"{self.url}/authorize", "tokenUrl": f"{self.url}/token"}
        return {
            "mode": mode,
            "clientId": client.client_id,
            "clientSecret": client.client_secret,
            "scopes": ["pets"],
            **urls,
        }

    def sign_in(self, person, link, user):
        """Follow a link as far as the callback, whose URL is returned."""
        page = person.visit(link)
        assert page.status_code == 200, page.text
        with httpx.Client(trust_env=False, verify=False) as http:
            login = http.get(person.submit(page).headers["location"]).headers["location"]
            return http.get(f"{login}&user={user}").headers["location"]

    def connect(self, person, link, user):
        done = person.http.get(self.sign_in(person, link, user))
        assert done.status_code == 200, done.text
