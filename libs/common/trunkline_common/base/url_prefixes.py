"""Whether a URL lies under another. The platform and a relay's agent each check their own allow-list with it."""

import re
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

# Servers and proxies differ on what these mean, so a path that has one lies under nothing but a whole origin.
_AMBIGUOUS = re.compile(r"(^|/)\.\.?(/|;|$)|\\|%|[\x00-\x1f]")


def _parts(url: str) -> tuple[tuple[str, str, int], str] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
    except (ValueError, KeyError):
        return None
    if not parts.hostname or re.search(r"[\x00-\x20\\]", url) or re.search(r"[@%]", parts.netloc):
        return None
    return (parts.scheme, parts.hostname, port), unquote(parts.path).rstrip("/")


def lies_under(url: str, prefixes: Iterable[str]) -> bool:
    """The same scheme, host and port as some prefix, and its path or a longer one."""
    if (wanted := _parts(url)) is None:
        return False
    origin, path = wanted
    return any(
        allowed and allowed[0] == origin and (not allowed[1] or _path_under(path, allowed[1]))
        for allowed in map(_parts, prefixes)
    )


def _path_under(path: str, prefix: str) -> bool:
    return f"{path}/".startswith(f"{prefix}/") and not _AMBIGUOUS.search(path)
