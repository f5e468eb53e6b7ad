"""Reads `mcp.json` as editors and their users write it."""

from typing import Any, Literal, Self
from urllib.parse import urlsplit

import json5
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

MAX_SIZE = 64 * 1024  # the parser is slow


class ConfigError(ValueError):
    """Its text names the cause, and quotes no value."""


class ServerEntry(BaseModel):
    """A command, a command with the local URL where it serves HTTP, or only a URL."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    transport: Literal["stdio", "streamable-http"] = "stdio"
    url: str | None = None
    headers: dict[str, str] = {}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.command and not self.url:
            raise ValueError("it needs a command or a url")
        local = urlsplit(self.url or "").hostname in ("localhost", "127.0.0.1", "::1", "0.0.0.0")
        if self.command and self.transport == "streamable-http" and not local:
            raise ValueError("with a command, transport streamable-http needs a url on localhost")
        return self

    @property
    def argv(self) -> list[str]:
        return [self.command, *self.args] if self.command else []


def read_servers(data: bytes) -> dict[str, ServerEntry]:
    """The servers of an `mcp.json`, by name. Raises `ConfigError`."""
    if len(data) > MAX_SIZE:
        raise ConfigError(f"mcp.json is larger than {MAX_SIZE // 1024} KiB")
    try:
        document = json5.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ConfigError("mcp.json is not UTF-8 text") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"mcp.json is not valid JSON: {str(error).replace('<string>:', 'line ')}") from None
    servers = (document.get("servers") or document.get("mcpServers")) if isinstance(document, dict) else None
    if not servers or not isinstance(servers, dict):
        raise ConfigError('mcp.json has no server under "servers" or "mcpServers"')
    return {name: _entry(name, fields) for name, fields in servers.items()}


def pick_server(servers: dict[str, ServerEntry], name: str | None) -> ServerEntry:
    """The server of that name. A file's only server answers to any name. Raises `ConfigError`."""
    if name in servers:
        return servers[name]
    if len(servers) == 1:
        return next(iter(servers.values()))
    wanted = f"no server named {name}" if name else "several servers"
    raise ConfigError(f"mcp.json has {wanted}; name one of: {', '.join(servers)}")


def _entry(name: str, fields: Any) -> ServerEntry:
    try:
        return ServerEntry.model_validate(fields)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        place = ".".join(map(str, (name, *first["loc"])))
        raise ConfigError(f"mcp.json, server {place}: {first['msg'].removeprefix('Value error, ')}") from None
