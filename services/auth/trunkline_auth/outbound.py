"""Small JSON documents from addresses that others chose: under the egress rule, capped, and never by redirect."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp

from trunkline_common.egress import Egress, EgressDenied, was_denied


class FetchError(Exception):
    """The text ends a sentence that starts with what was fetched."""


class Unreachable(FetchError):
    """Another attempt may succeed."""


class Fetched(NamedTuple):
    data: dict[str, Any]
    headers: Mapping[str, str]


async def fetch_json(
    egress: Egress, url: str, max_kib: int, seconds: int = 5, *, form: dict[str, str] | None = None, headers: dict[str, str] | None = None
) -> Fetched:
    """GET, or POST if there is a form."""
    try:
        async with egress.session(urlsplit(url).hostname or "").request(
            "GET" if form is None else "POST",
            url,
            data=form,
            headers={"Accept": "application/json"} | (headers or {}),
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=seconds),
        ) as response:
            if response.status != 200:
                note = ", and redirects are not followed" if 300 <= response.status < 400 else ""
                passing = response.status >= 500 or response.status == 429
                raise (Unreachable if passing else FetchError)(f"answered with status {response.status}{note}")
            body = b""
            async for chunk in response.content.iter_chunked(16 * 1024):
                body += chunk
                if len(body) > max_kib * 1024:
                    raise FetchError(f"is over {max_kib} KiB")
    except TimeoutError:
        raise Unreachable(f"did not arrive within {seconds} s") from None
    except aiohttp.ClientSSLError:
        raise FetchError("is served without a trusted TLS certificate") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        if was_denied(error):
            raise FetchError(f"is out of reach: {EgressDenied()}") from None
        raise Unreachable("is unreachable") from None
    try:
        data = json.loads(body)
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict):
        raise FetchError("is not a JSON object")
    return Fetched(data, response.headers)
