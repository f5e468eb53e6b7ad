"""Sets the demo up, calls it once through the gateway, and prints what a client needs."""

import json
import shlex
from contextlib import AsyncExitStack
from typing import Any, Self

import aiohttp

from trunkline_common.listener import Listener, bind
from trunkline_common.mcp import revisions
from trunkline_common.mcp.sse import SseParser
from trunkline_common.node import Shared
from trunkline_common.resources.base import Scope
from trunkline_common.resources.kinds.places import key_of
from trunkline_common.settings import Settings
from trunkline_common.store.database import Store
from trunkline_control.bootstrap import apply_manifest

from ..data_folder import DataFolder
from ..main import CommandError
from ..manifest_file import faults_in
from . import server

_FOLDER = Scope("demo", "default", "Shared")
_CLIENT_ID = "demo.cli"
_MANIFEST = """
apiVersion: trunkline/v1
org: demo
users:
  admin: {password: "${password}", admin: true}
apps:
  cli: {secrets: ["${client_secret}"], applicationScopes: [OR.Execution, OR.Jobs], admin: true}
tenants:
  default:
    policies: {mcp-dynamic-clients: true}
    folders:
      Shared:
        roles:
          Automation Developer: [user:admin, app:cli]
        servers:
          hello: {type: remote, url: "${url}", description: The bundled example server.}
"""
_TOUR = """
A call through the gateway worked: add(a=2, b=3) gave {answer}.

  MCP URL   {url}
  Token     {token}
            (good for {minutes} minutes)
  Console   {origin}/console/demo
            user admin, password {password}

To use it from an MCP client, paste this into the client's configuration.
Without the headers, the client asks you to sign in as that user instead.

{configuration}

To use it from another terminal:

  export TRUNKLINE_URL={tenant_url} TRUNKLINE_CLIENT_ID={client_id} TRUNKLINE_CLIENT_SECRET={client_secret}
  trunkline call hello add a=2 b=3

Press Ctrl+C to stop."""


class Demo(AsyncExitStack):
    def __init__(self, folder: DataFolder, settings: Settings, store: Store) -> None:
        super().__init__()
        self._secrets = folder.secrets("demo.json", "password", "client_secret")
        self._settings = settings
        self._store = store

    async def __aenter__(self) -> Self:
        port = bind("127.0.0.1", 0)
        variables = self._secrets | {"url": f"http://127.0.0.1:{port.getsockname()[1]}/mcp"}
        with faults_in("the demo"):
            await apply_manifest(self._store, self._settings.require_store_keys(), _MANIFEST, variables)
        listener = Listener(server.app, port)
        await listener.open()
        self.push_async_callback(listener.close)
        return self

    async def show(self, shared: Shared, local_url: str) -> None:
        origin = self._settings.public_url
        path = f"/demo/default/agenthub_/mcp/{key_of(shared.catalog, _FOLDER)}/hello"
        form = {"grant_type": "client_credentials", "scope": "OR.Default", "client_id": _CLIENT_ID}
        form["client_secret"] = self._secrets["client_secret"]
        grant = await _post(f"{local_url}/identity_/connect/token", data=form)
        authorization = {"Authorization": f"Bearer {grant['access_token']}"}
        entry = {"type": "http", "url": origin + path, "headers": authorization}
        text = _TOUR.format(
            answer=await _add(local_url + path, authorization),
            url=origin + path,
            token=grant["access_token"],
            minutes=grant["expires_in"] // 60,
            origin=origin,
            configuration=json.dumps({"mcpServers": {"hello": entry}}, indent=2),
            tenant_url=shlex.quote(f"{origin}/demo/default"),
            client_id=_CLIENT_ID,
            **self._secrets,
        )
        print(text, flush=True)


async def _add(url: str, authorization: dict[str, str]) -> Any:
    version = revisions.MODERN[0]
    meta = {revisions.VERSION_KEY: version, revisions.CAPABILITIES_KEY: {}}
    params = {"name": "add", "arguments": {"a": 2, "b": 3}, "_meta": meta}
    headers = {revisions.VERSION_HEADER: version, "mcp-method": "tools/call", "mcp-name": "add"}
    headers |= authorization | {"accept": "application/json, text/event-stream"}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return (await _post(url, json=message, headers=headers))["result"]["content"][0]["text"]


async def _post(url: str, **request: Any) -> Any:
    async with aiohttp.ClientSession() as session, session.post(url, **request) as response:
        body = await response.read()
    if response.content_type == "text/event-stream":
        body = SseParser(len(body)).feed(body)[-1].data
    if not response.ok or "error" in json.loads(body):
        raise CommandError(f"the demo's request to {url} failed: {body.decode(errors='replace')}")
    return json.loads(body)
