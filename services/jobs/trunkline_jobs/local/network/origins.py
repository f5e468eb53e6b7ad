"""Where the package indexes and the proxies are. Only the service's environment says so, never a server's."""

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from .policy import Origin

_URL = re.compile(r"https?://[^\s<>]+")
_INDEX_VARIABLE = re.compile(r"index|registry|mirror", re.IGNORECASE)
_PROXY_VARIABLE = re.compile(r"(https?|all)_proxy", re.IGNORECASE)
# uv's default index keeps its files on another host, which uv cannot be asked for.
_DEFAULT_PYTHON_FILES = "https://files.of-index.example"


def proxies(env: Mapping[str, str]) -> list[Origin]:
    values = {value for name, value in env.items() if _PROXY_VARIABLE.fullmatch(name)}
    return _origins([value if "://" in value else f"http://{value}" for value in values])


def indexes(env: Mapping[str, str], programs: Mapping[str, Path]) -> list[Origin]:
    """Those that `env` names, and the defaults of npm and uv, which a lock file may name even beside a mirror."""
    texts = [_DEFAULT_PYTHON_FILES, *(value for name, value in env.items() if _INDEX_VARIABLE.search(name))]
    texts += re.findall(r"--default-index <\w+>([^\[]*)", _output(programs["uv"], "pip", "install", "--help"))
    if "node" in programs and "npm" in programs:
        texts.append(_output(programs["node"], programs["npm"], "config", "get", "registry", "--userconfig=/dev/null"))
    return _origins([url for text in texts for url in _URL.findall(text)])


def _origins(urls: list[str]) -> list[Origin]:
    return sorted({origin for url in urls if (origin := Origin.of(url))})


def _output(*argv: str | Path) -> str:
    try:
        return subprocess.run(argv, env={}, cwd="/", capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
