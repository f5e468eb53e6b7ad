"""Results of the tools that Trunkline serves itself."""

from typing import Any

from . import rawjson

Result = dict[str, Any]
"""The result of `tools/call` in the modern era. Without a `resultType` it is complete."""


def output(value: Any) -> Result:
    """A result with this JSON value, as structured content and as text."""
    return {"content": [{"type": "text", "text": rawjson.encode(value).decode()}], "structuredContent": value}


def tool_error(text: str) -> Result:
    return {"content": [{"type": "text", "text": text}], "isError": True}
