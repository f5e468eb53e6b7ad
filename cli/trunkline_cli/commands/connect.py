"""`trunkline connect`: an MCP client's configuration for a server."""

import json
import sys
from enum import StrEnum
from typing import Annotated, Any

import typer

from ..client import Api, FolderOption
from ..servers import ServerArgument, find_server


class Client(StrEnum):
    vscode = "vscode"
    cursor = "cursor"
    claude = "claude"


_FILES = {Client.vscode: ".vscode/mcp.json", Client.cursor: ".cursor/mcp.json", Client.claude: ".mcp.json"}
_TOKENS = {
    Client.vscode: "${input:trunkline-token}",
    Client.cursor: "${env:TRUNKLINE_ACCESS_TOKEN}",
    Client.claude: "${TRUNKLINE_ACCESS_TOKEN}",
}
_PROMPT = {"id": "trunkline-token", "type": "promptString", "description": "Personal access token", "password": True}


def configuration(client: Client, name: str, url: str, with_token: bool) -> dict[str, Any]:
    """It holds no credential, so it can be committed."""
    entry: dict[str, Any] = {"url": url} if client is Client.cursor else {"type": "http", "url": url}
    if with_token:
        entry["headers"] = {"Authorization": f"Bearer {_TOKENS[client]}"}
    if client is Client.vscode:
        return {"servers": {name: entry}} | ({"inputs": [_PROMPT]} if with_token else {})
    return {"mcpServers": {name: entry}}


def connect(
    server: ServerArgument,
    client: Annotated[Client, typer.Option(case_sensitive=False, help="Whose configuration to print.")] = Client.vscode,
    folder: FolderOption = None,
    with_token: Annotated[
        bool, typer.Option("--with-token", help="Send a personal access token instead of signing in.")
    ] = False,
) -> None:
    """Print the configuration that connects an MCP client to a server."""
    with Api() as api:
        found = find_server(api, server, folder)
    print(f"Add this to {_FILES[client]}:", file=sys.stderr)
    print(json.dumps(configuration(client, found["name"], found["url"], with_token), indent=2))
    if client is Client.cursor and not with_token:
        print("If Cursor's sign-in is refused, the organization needs cursor in callbackSchemes.", file=sys.stderr)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Access")(connect)
