"""Media types, and request bodies that carry files. A file is `{base64, contentType, filename}` in JSON."""

import base64
import re
from typing import Any, NamedTuple

from trunkline_common.protocol import rawjson

BINARY = "application/octet-stream"
_MEDIA_TYPE = r"^[!-~]+/[ -~]+$"
FILE_SCHEMA = {
    "type": "object",
    "properties": {
        "base64": {"type": "string", "description": "The file's bytes, in Base64."},
        "contentType": {"type": "string", "pattern": _MEDIA_TYPE},
        "filename": {"type": "string"},
    },
    "required": ["base64"],
}


class BadValue(ValueError):
    """A value cannot be put where its parameter goes. The text names the parameter."""


class File(NamedTuple):
    name: str
    content: bytes
    media_type: str


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().lower().endswith(("/json", "+json"))


def is_form(media_type: str) -> bool:
    return media_type.lower().startswith("application/x-www-form-urlencoded")


def is_multipart(media_type: str) -> bool:
    return media_type.lower().startswith("multipart/form-data")


def is_text(media_type: str) -> bool:
    return bool(re.match(r"text/|[^;]*[/+](xml|yaml|x-ndjson|graphql)\b", media_type, re.I))


def is_file(media_type: str) -> bool:
    """Whether a body of this type is sent as the caller's raw bytes."""
    encoded = (is_json, is_form, is_text)
    return not (media_type.lower().startswith("multipart/") or any(fits(media_type) for fits in encoded))


def file_of(field: str, value: Any, media_type: str = BINARY) -> File:
    try:
        content = base64.b64decode("".join(value["base64"].split()), validate=True)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise BadValue(f"{field}.base64: must be the file's bytes, in Base64") from None
    stated = value.get("contentType") or media_type
    if not (isinstance(stated, str) and re.fullmatch(_MEDIA_TYPE, stated)):
        raise BadValue(f"{field}.contentType: must be a media type, such as image/png")
    return File(_without_surrogates(value.get("filename") or "file"), content, stated)


def multipart(fields: dict[str, Any]) -> tuple[str, bytes]:
    """The content type, with its boundary, and the body. Each item of a list is a part."""
    import httpx

    parts = [
        (_without_surrogates(name), _part(f"body.{name}", item))
        for name, value in fields.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]
    if not parts:
        raise BadValue("body: a multipart form needs at least one field")
    request = httpx.Request("POST", "/", files=parts)
    return request.headers["content-type"], request.read()


def _part(field: str, value: Any) -> tuple[str | None, bytes, str | None]:
    if isinstance(value, dict) and "base64" in value:
        return file_of(field, value)
    if isinstance(value, str):
        return None, value.encode(errors="replace"), None
    return None, rawjson.encode(value), "application/json" if isinstance(value, dict | list) else None


def _without_surrogates(name: Any) -> str:
    return str(name).encode(errors="replace").decode()
