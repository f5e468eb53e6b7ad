"""Keeps web pages from using a visitor's browser, or DNS rebinding, to reach MCP URLs."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from trunkline_common.base.errors import Reason, Refusal
from trunkline_common.base.settings import Settings

BAD_HOST = Reason("host_not_allowed", 421, "`Host` is neither the public URL's nor in `TRUNKLINE_ALLOWED_HOSTS`.")
BAD_ORIGIN = Reason("origin_not_allowed", 403, "`Origin` is neither the public URL nor in `TRUNKLINE_ALLOWED_ORIGINS`.")


@lru_cache(maxsize=256)
def _host_name(host: str) -> str:
    try:
        return (urlsplit(f"//{host}").hostname or "").rstrip(".")
    except ValueError:
        return ""


@lru_cache(maxsize=256)
def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


class Origins:
    def __init__(self, settings: Settings) -> None:
        hosts = [urlsplit(settings.public_url).netloc, "localhost", *settings.allowed_hosts]
        self._hosts = {_host_name(host) for host in hosts}
        self.listed = [origin.lower().rstrip("/") for origin in settings.allowed_origins]
        self._origins = {settings.public_url, *self.listed}

    def check(self, host: str, origin: str | None) -> None:
        name = _host_name(host)
        if name not in self._hosts and not _is_address(name):  # rebinding needs a name; an address cannot be rebound
            raise Refusal(
                BAD_HOST, "This Host is not the gateway's. An operator can add it to TRUNKLINE_ALLOWED_HOSTS."
            )
        if origin is not None and origin.lower() not in self._origins and origin.partition("://")[2] != host:
            raise Refusal(
                BAD_ORIGIN, "This Origin is not allowed. An operator can add it to TRUNKLINE_ALLOWED_ORIGINS."
            )
