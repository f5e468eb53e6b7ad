"""Turns the entries of an editor's `mcp.json` into servers."""

import re
import shlex
from collections.abc import Collection, Mapping
from pathlib import PureWindowsPath
from typing import Any

from trunkline_runtime.config import ConfigError, ServerEntry

_PLACEHOLDER = re.compile(r"\$\{(?:(\w+):(?!-))?([\w.-]+?)(?::-([^}]*))?\}")


def slug_of(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:50].rstrip("-")


def server_spec(entry: ServerEntry, commands: Collection[str], environ: Mapping[str, str]) -> dict[str, Any]:
    def filled(values: Mapping[str, str]) -> dict[str, str]:
        return {name: fill(value, environ) for name, value in values.items()}

    state = {"disabled": True} if entry.disabled else {}
    if not entry.command:
        url = fill(entry.url or "", environ).strip()
        return {"type": "remote", "url": url, "headers": filled(entry.headers), **state}
    if entry.env_file:
        raise ConfigError("its variables are in an envFile; move them to env")
    program, *args = _argv(entry)
    if program not in commands:
        raise ConfigError(f"it runs {program}; if TRUNKLINE_JOBS_COMMANDS allows that, pass --allow {program}")
    if entry.transport != "stdio":
        raise ConfigError("a command server has to speak stdio")
    args = [fill(arg, environ) for arg in args]
    return {"type": "command", "command": program, "args": args, "env": filled(entry.env), **state}


def _argv(entry: ServerEntry) -> list[str]:
    """The command without its machine-specific parts: a program's folder, `.exe`, and `cmd /c`."""
    argv = entry.argv
    if _program(argv[0]) == "cmd" and len(argv) > 2 and argv[1].lower() == "/c":
        argv = argv[2:]
    if re.match(r"\s*[\w.-]+\s", argv[0]):  # a whole command line, which some editors accept
        try:
            argv = [*shlex.split(argv[0]), *argv[1:]]
        except ValueError:
            raise ConfigError("its command has an unclosed quote") from None
    return [_program(argv[0]), *argv[1:]]


def _program(path: str) -> str:
    return re.sub(r"\.(exe|cmd|bat)$", "", PureWindowsPath(path.strip()).name.lower())


def fill(text: str, environ: Mapping[str, str]) -> str:
    """From the environment: `${NAME}`, `${NAME:-default}`, `${env:NAME}`, and `${input:api-key}` as API_KEY."""

    def value(placeholder: re.Match[str]) -> str:
        source, name, default = placeholder.groups()
        name = re.sub(r"\W", "_", name).upper() if source == "input" else name
        found: str | None = environ.get(name, default)
        if found is None:
            raise ConfigError(f"set {name} in the environment to fill in the placeholder {placeholder[0]}")
        return found

    return _PLACEHOLDER.sub(value, text)
