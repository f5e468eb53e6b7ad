"""Where client commands connect, and how they get a token."""

import os
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from .main import CommandError

_PREFIXES = ("TRUNKLINE_", "UIPATH_")


@cache
def _dotenv() -> dict[str, str | None]:
    from dotenv import dotenv_values

    try:
        return dotenv_values(".env", encoding="utf-8-sig", interpolate=False)
    except (OSError, UnicodeError) as error:
        raise CommandError(f"cannot read .env as UTF-8 text: {type(error).__name__}") from None


def setting(name: str) -> str | None:
    """`TRUNKLINE_NAME` or `UIPATH_NAME`: from the environment, the file that `NAME_FILE` names, or `.env`."""
    for source in (os.environ, _dotenv()):
        for variable in (prefix + name for prefix in _PREFIXES):
            if path := source.get(f"{variable}_FILE"):
                try:
                    return Path(path).read_text(encoding="utf-8-sig").strip()
                except (OSError, UnicodeError) as error:
                    raise CommandError(f"{variable}_FILE: cannot read {path}: {error}") from None
            if value := (source.get(variable) or "").strip():
                return value
    return None


@dataclass
class Credentials:
    origin: str
    org: str
    tenant: str
    _token: str = field(default="", repr=False)
    _renew_at: float = 0.0

    @classmethod
    def load(cls) -> Self:
        example = "such as https://mcp.example.com/acme/default"
        text = setting("URL")
        if text is None:
            raise CommandError(f"set TRUNKLINE_URL to the origin, organization and tenant, {example}")
        url = urlsplit(text)
        names = url.path.strip("/").split("/")
        if url.scheme not in ("http", "https") or not url.hostname or len(names) != 2:
            raise CommandError(f"TRUNKLINE_URL must be the origin, organization and tenant, {example}")
        return cls(f"{url.scheme}://{url.netloc}", *names)

    def token(self, refresh: bool = False) -> str:
        """With `refresh`, a new one if there is a way to get it."""
        client_id, secret = setting("CLIENT_ID"), setting("CLIENT_SECRET")
        if (token := setting("ACCESS_TOKEN")) and not (client_id and secret and (refresh or self._token)):
            return token
        if not (client_id and secret):
            raise CommandError("run `trunkline auth`, or set TRUNKLINE_ACCESS_TOKEN, or _CLIENT_ID and _CLIENT_SECRET")
        if refresh or time.monotonic() >= self._renew_at:
            self._request_token(client_id, secret)
        return self._token

    def _request_token(self, client_id: str, secret: str) -> None:
        import httpx

        form = {
            "grant_type": "client_credentials",
            "scope": "OR.Default",
            "client_id": client_id,
            "client_secret": secret,
        }
        try:
            grant = httpx.post(f"{self.origin}/identity_/connect/token", data=form, timeout=30).json()
        except httpx.HTTPError as error:
            raise CommandError(f"cannot reach {self.origin}: {error}") from None
        except ValueError:
            raise CommandError(f"{self.origin} does not answer as Trunkline does") from None
        if "access_token" not in grant:
            raise CommandError(f"no token for {client_id}: {grant.get('error_description') or grant.get('error')}")
        self._token = grant["access_token"]
        self._renew_at = time.monotonic() + 0.9 * grant["expires_in"]
