"""`trunkline connect`: an MCP client's configuration for a server."""

import json
import sys
from enum import StrEnum
from typing import Annotated, Any

import typer

from ..api.client import ApiClient, FolderOption
from ..api.servers import ServerArgument, find_server


class ClientApp(StrEnum):
    vscode = "vscode"
    cursor = "cursor"
    claude = "claude"


_FILES = {ClientApp.vscode: ".vscode/mcp.json", ClientApp.cursor: ".cursor/mcp.json", ClientApp.claude: ".mcp.json"}
_TOKENS = {
    ClientApp.vscode: "${input:trunkline-token}",
    ClientApp.cursor: "${env:TRUNKLINE_ACCESS_TOKEN}",
    ClientApp.claude: "${TRUNKLINE_ACCESS_TOKEN}",
}
_PROMPT = {"id": "trunkline-token", "type": "promptString", "description": "Personal access token", "password": True}


def _configuration(client: ClientApp, name: str, url: str, with_token: bool) -> dict[str, Any]:
    """It holds no credential, so it can be committed."""
    entry: dict[str, Any] = {"url": url} if client is ClientApp.cursor else {"type": "http", "url": url}
    if with_token:
        entry["headers"] = {"Authorization": f"Bearer {_TOKENS[client]}"}
    if client is ClientApp.vscode:
        return {"servers": {name: entry}} | ({"inputs": [_PROMPT]} if with_token else {})
    return {"mcpServers": {name: entry}}


def connect(
    server: ServerArgument,
    client: Annotated[
        ClientApp, typer.Option(case_sensitive=False, help="Whose configuration to print.")
    ] = ClientApp.vscode,
    folder: FolderOption = None,
    with_token: Annotated[
        bool, typer.Option("--with-token", help="Send a personal access token instead of signing in.")
    ] = False,
) -> None:
    """Print the configuration that connects an MCP client to a server."""
    with ApiClient() as api:
        found = find_server(api, server, folder)
    print(f"Add this to {_FILES[client]}:", file=sys.stderr)
    print(json.dumps(_configuration(client, found["name"], found["url"], with_token), indent=2))
    if client is ClientApp.cursor and not with_token:
        print("If Cursor's sign-in is refused, the organization needs cursor in callbackSchemes.", file=sys.stderr)
