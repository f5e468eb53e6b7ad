"""Starts the demo's server, calls it once through the gateway, and prints what a client needs."""

import asyncio
import json
import shlex
from contextlib import AsyncExitStack
from typing import Any, Self

import aiohttp

from trunkline_common.base.settings import Settings
from trunkline_common.model.kinds.servers import server_path
from trunkline_common.model.resource import Tree
from trunkline_common.net.listener import Listener, bind
from trunkline_common.protocol import revisions
from trunkline_common.protocol.sse import SseParser
from trunkline_common.store.database import Store

from ..data_folder import DataFolder
from ..manifest_file import applying_at_start
from ..output import printable
from . import organization, server

_TOUR = """
A call through the gateway worked: add(a=2, b=3) gave {answer}.

  MCP URL   {url}
  Token     {token}
            (good for {minutes} minutes)
{console}

To use it from an MCP client, paste this into the client's configuration.
Without the headers, the client asks you to sign in instead.

{configuration}

To use it from another terminal:

  export TRUNKLINE_URL={tenant_url} TRUNKLINE_CLIENT_ID={client_id} TRUNKLINE_CLIENT_SECRET={client_secret}
  trunkline call hello add a=2 b=3
"""
_NO_TOUR = """
The demo cannot show its call: {cause}
A restart keeps what was changed in the organization demo. For a fresh demo, choose another --data-dir.

{console}
"""


class _CannotCall(Exception):
    """The text says why."""


class Demo(AsyncExitStack):
    def __init__(self, folder: DataFolder, settings: Settings, store: Store) -> None:
        super().__init__()
        self._credentials = folder.secrets("demo.json", "password", "client_secret")
        self._origin = settings.public_url
        self._keys = settings.require_store_keys()
        self._store = store

    async def __aenter__(self) -> Self:
        port = bind("127.0.0.1", 0)
        self._url = f"http://127.0.0.1:{port.getsockname()[1]}{server.PATH}"
        with applying_at_start():
            await organization.set_up(self._store, self._keys, self._credentials, self._url)
        listener = Listener(server.app, port)
        await listener.open()
        self.push_async_callback(listener.close)
        return self

    async def show(self, tree: Tree, local_url: str) -> None:
        console = await self._console(tree)
        try:
            text = _TOUR.format(console=console, **await self._call(tree, local_url))
        except _CannotCall as cause:
            text = _NO_TOUR.format(console=console, cause=printable(str(cause)))
        print(f"{text}\nPress Ctrl+C to stop.", flush=True)

    async def _console(self, tree: Tree) -> str:
        password = self._credentials["password"]
        unchanged = await asyncio.to_thread(organization.is_admin_password, tree, self._keys, password)
        sign_in = f"user admin, password {password}" if unchanged else "the user admin was changed; sign in as you set"
        return f"  Console   {self._origin}/console/demo\n            {sign_in}"

    async def _call(self, tree: Tree, local_url: str) -> dict[str, Any]:
        """Makes the call, and returns what the tour says about it."""
        hello = organization.hello_server(tree)
        if hello is None or hello.spec.url != self._url:
            raise _CannotCall("the server hello was deleted, or now points elsewhere.")
        path = server_path(tree, hello)
        app = {"client_id": organization.CLIENT_ID, "client_secret": self._credentials["client_secret"]}
        form = {"grant_type": "client_credentials", "scope": "OR.Default", **app}
        grant = await _post("the app cli got no token", f"{local_url}/identity_/connect/token", data=form)
        authorization = {"Authorization": f"Bearer {grant['access_token']}"}
        entry = {"type": "http", "url": self._origin + path, "headers": authorization}
        return {
            "answer": await _add(local_url + path, authorization),
            "url": entry["url"],
            "token": grant["access_token"],
            "minutes": grant["expires_in"] // 60,
            "configuration": json.dumps({"mcpServers": {"hello": entry}}, indent=2),
            "tenant_url": shlex.quote(f"{self._origin}/demo/default"),
            **app,
        }


async def _add(url: str, authorization: dict[str, str]) -> Any:
    version = revisions.MODERN[0]
    meta = {revisions.VERSION_KEY: version, revisions.CAPABILITIES_KEY: {}}
    params = {"name": "add", "arguments": {"a": 2, "b": 3}, "_meta": meta}
    headers = {revisions.VERSION_HEADER: version, "mcp-method": "tools/call", "mcp-name": "add"}
    headers |= authorization | {"accept": "application/json, text/event-stream"}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    reply = await _post("the gateway refused it", url, json=message, headers=headers)
    return reply["result"]["content"][0]["text"]


async def _post(failure: str, url: str, **request: Any) -> Any:
    async with aiohttp.ClientSession() as session, session.post(url, **request) as response:
        body = await response.read()
    if response.content_type == "text/event-stream":
        body = SseParser(len(body)).feed(body)[-1].data
    reply = json.loads(body)
    if "error" in reply:  # of OAuth, or of JSON-RPC
        raise _CannotCall(f"{failure}. {reply.get('error_description') or reply['error']['message']}")
    return reply
