"""Client ID metadata documents: the client's id is the HTTPS URL of its own description. Nothing is stored."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from cachetools import TLRUCache

from trunkline_common.model.redirect_uris import callback_problem

from .context import Auth
from .errors import OAuthError, invalid_client, try_later
from .introduction import Introduction, parse_introduction
from .outbound import Fetched, Fetcher, FetchError, Unreachable

_DEFAULT_AGE, _MAX_AGE = 300, 3600
_cache: TLRUCache[str, tuple[Introduction, int]] = TLRUCache(500, lambda _, entry, now: now + entry[1])
_fetchers = {"metadata document": Fetcher(10), "key set": Fetcher(64)}


def url_problem(url: str) -> str | None:
    if not url.startswith("https://"):
        return "must use https"
    if problem := callback_problem(url):
        return problem
    segments = unquote(urlsplit(url).path).split("/")
    if not any(segments):
        return "must have a path"
    return "must have no . or .. in its path" if {".", ".."}.intersection(segments) else None


def cache_seconds(headers: Mapping[str, str]) -> int:
    control = headers.get("cache-control", "").lower()
    if "no-store" in control or "no-cache" in control:
        return 0
    age = re.search(r"max-age=(\d{1,10})", control)
    return min(int(age[1]), _MAX_AGE) if age else _DEFAULT_AGE


async def fetch(auth: Auth, url: str) -> Introduction:
    if cached := _cache.get(url):
        return cached[0]
    if problem := url_problem(url):
        raise invalid_client(f"A client_id that is a URL {problem}.")
    data, headers = await _get(auth, "metadata document", url)
    about = _validate(url, data)
    _cache[url] = (about, cache_seconds(headers))
    return about


async def key_set(auth: Auth, url: str) -> dict[str, Any]:
    """What a document's `jwks_uri` names."""
    return (await _get(auth, "key set", url)).data


async def _get(auth: Auth, what: str, url: str) -> Fetched:
    try:
        return await _fetchers[what].get(auth.node.egress, url)
    except Unreachable as error:  # on `invalid_client`, a refreshing client would throw its grant away
        raise try_later(f"The client's {what} {error}.", 5, 503) from None
    except FetchError as error:
        raise invalid_client(f"The client's {what} {error}.") from None


def _validate(url: str, data: dict[str, object]) -> Introduction:
    if data.get("client_id") != url:
        raise invalid_client("The metadata document's client_id must be exactly its own URL.")
    if not data.get("client_name"):
        raise invalid_client("The metadata document needs a client_name.")
    try:
        about = parse_introduction(json.dumps(data).encode())
    except OAuthError as error:
        raise invalid_client(f"In the metadata document, {error}") from None
    if "client_secret" in data or about.token_endpoint_auth_method not in ("none", "private_key_jwt"):
        raise invalid_client("A metadata document is public: use token_endpoint_auth_method none or private_key_jwt.")
    if about.token_endpoint_auth_method == "private_key_jwt" and not (about.jwks or about.jwks_uri):
        raise invalid_client("A metadata document with private_key_jwt needs jwks or jwks_uri.")
    if about.jwks_uri and (problem := url_problem(about.jwks_uri)):
        raise invalid_client(f"The metadata document's jwks_uri {problem}.")
    return about
