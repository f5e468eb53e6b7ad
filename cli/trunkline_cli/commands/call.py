"""`trunkline call`: list a server's tools, or call one."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import typer

from ..api.client import ApiClient, FolderOption
from ..api.servers import find_server
from ..errors import CommandError
from ..output import Format, FormatOption, emit, printable

if TYPE_CHECKING:
    from trunkline_runtime.client import McpClient

Json = dict[str, Any]


def call(
    server: Annotated[str, typer.Argument(help="A server's slug, FOLDER/slug, or its MCP URL.")],
    tool: Annotated[str | None, typer.Argument(help="Without one, the tools are listed.")] = None,
    arguments: Annotated[
        list[str] | None, typer.Argument(help="key=value pairs, or a JSON object; - reads one from standard input.")
    ] = None,
    folder: FolderOption = None,
    output: FormatOption = Format.table,
) -> None:
    """Call a tool through the gateway. The exit status is 1 if the call or the tool fails."""
    from ..api.mcp_session import in_session

    given, texts = _parse(arguments or [])

    async def call_tool(client: "McpClient") -> Json:
        schemas = _properties((await _tools(client)).get(tool, {})) if texts else {}
        typed = {key: _typed(text, schemas.get(key)) for key, text in texts.items()}
        return await client.call_tool({"name": tool, "arguments": given | typed, "_meta": {"progressToken": "call"}})

    with ApiClient() as api:
        url = _url(api, server, folder)
        if tool is None:
            tools = list(in_session(api, url, _tools).values())
            return emit(output, tools, ("tool", "arguments", "description"), map(_row, tools))
        result = in_session(api, url, call_tool)
    if output is Format.table:
        _print_result(result)
    else:
        emit(output, result)
    raise typer.Exit(1 if result.get("isError") else 0)


async def _tools(client: "McpClient") -> dict[str | None, Json]:
    return {tool["name"]: tool async for tool in client.tools()}


def _row(tool: Json) -> list[str]:
    return [tool["name"], _signature(tool), (tool.get("description") or "").strip().split("\n")[0]]


def _url(api: ApiClient, server: str, folder: str | None) -> str:
    """Always at the origin of TRUNKLINE_URL, the only place that the token is meant for."""
    origin = api.credentials.origin
    if "://" in server:
        if not server.lower().startswith(f"{origin.lower()}/"):
            raise CommandError(f"that URL is not at {origin}, the origin in TRUNKLINE_URL")
        return server
    return origin + str(urlsplit(find_server(api, server, folder)["url"]).path)


def _not_json(word: str) -> None:
    raise ValueError(f"{word} is not JSON")


def _parse(arguments: list[str]) -> tuple[Json, dict[str, str]]:
    """The arguments given as JSON, and those given as text."""
    given: Json = {}
    texts = {}
    for position, argument in enumerate(arguments, 1):
        key, equals, text = argument.partition("=")
        if argument == "-" or argument.lstrip().startswith("{"):
            try:
                given |= json.loads(sys.stdin.buffer.read() if argument == "-" else argument, parse_constant=_not_json)
            except (ValueError, TypeError, RecursionError) as error:
                raise CommandError(f"argument {position} is not a JSON object: {error}") from None
        elif key and equals:
            texts[key] = text
        else:
            raise CommandError(f"argument {position} is neither key=value nor a JSON object")
    return given, texts


def _properties(tool: Json) -> Json:
    return (tool.get("inputSchema") or {}).get("properties") or {}


def _types(schema: Any) -> list[str]:
    if not isinstance(schema, dict):
        return []
    own = schema.get("type", [])
    choices = [*schema.get("anyOf", []), *schema.get("oneOf", [])]
    return [*([own] if isinstance(own, str) else own), *(name for choice in choices for name in _types(choice))]


def _typed(text: str, schema: Any) -> Any:
    """Text stays text where the tool takes it, so `zip=01234` and `id=7` arrive as they were typed."""
    try:
        return text if "string" in _types(schema) else json.loads(text, parse_constant=_not_json)
    except ValueError:
        return text


def _signature(tool: Json) -> str:
    required = (tool.get("inputSchema") or {}).get("required") or []
    pairs = {key: f"{key}={'|'.join(_types(schema)) or 'any'}" for key, schema in _properties(tool).items()}
    return " ".join(pair if key in required else f"[{pair}]" for key, pair in pairs.items())


def _print_result(result: Json) -> None:
    stream = sys.stderr if result.get("isError") else sys.stdout
    for block in result.get("content") or []:
        inner = block.get("resource") or block
        about = " ".join(str(part) for part in (block.get("type"), inner.get("mimeType"), inner.get("uri")) if part)
        text = inner.get("text", f"[{about}; -o json prints it]")
        print(printable(text) if stream.isatty() else text, file=stream)
    if not result.get("content") and "structuredContent" in result:
        emit(Format.json, result["structuredContent"])
