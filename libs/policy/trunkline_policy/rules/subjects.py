"""Which tools, prompts and resources a message uses."""

from typing import Any

from trunkline_common.model.kinds.rules import Subject, SubjectKind
from trunkline_common.model.uri_globs import MAX_URI_LENGTH
from trunkline_common.protocol.message import Message

from ..arguments import AmbiguousArguments, folded, raw_param, read_arguments
from ..step import Attempt

USES: dict[str | None, SubjectKind] = {"tools/call": "tool", "prompts/get": "prompt", "resources/read": "resource"}
"""The methods that run or read one subject. Only these wait for an approval."""
COMPLETE = "completion/complete"
MAX_SUBSCRIPTIONS = 1000
_MAX_PARAM_BYTES = 2**20


def named(kind: SubjectKind, name: object, template: bool = False) -> Subject:
    """A server may turn a number or a list into a name that no rule has judged, or end a name at NUL."""
    usable = isinstance(name, str) and len(name) <= MAX_URI_LENGTH and "\0" not in name
    return Subject(kind, str(name) if usable else None, template)


def used_by(call: Attempt | Message | None) -> Subject | None:
    """The tool, prompt or resource that it runs or reads. None for any other method."""
    return named(kind, call.name) if call and (kind := USES.get(call.method)) else None


def subjects_of(message: Message) -> list[Subject]:
    if subject := used_by(message):
        return [subject]
    try:
        if message.method == "resources/subscribe":
            return [named("resource", message.param("uri") if raw_param(message, "uri")[:1] == b'"' else None)]
        if message.method == "subscriptions/listen":
            return _subscribed(members_of(message, "notifications"))
        if message.method == COMPLETE:
            return _completed(members_of(message, "ref"))
    except AmbiguousArguments:
        return [Subject("resource", None), *([Subject("prompt", None)] if message.method == COMPLETE else [])]
    return []


def members_of(message: Message, key: str) -> dict[str, Any]:
    """Its members by their folded keys, as the most lenient server would find them."""
    raw = raw_param(message, key)
    if len(raw) > _MAX_PARAM_BYTES:
        raise AmbiguousArguments(f"{key} is too large")
    return {folded(name): value for name, value in read_arguments(raw).items()}


def _subscribed(notifications: dict[str, Any]) -> list[Subject]:
    lists = [uris for key, uris in notifications.items() if key.replace("_", "") == "resourcesubscriptions" and uris]
    if not all(isinstance(uris, list) for uris in lists) or sum(map(len, lists)) > MAX_SUBSCRIPTIONS:
        return [Subject("resource", None)]
    return [named("resource", uri) for uris in lists for uri in uris]


def _completed(ref: dict[str, Any]) -> list[Subject]:
    """By the keys that it has, since a server may not look at its `type`."""
    subjects = [named("prompt", ref["name"])] if "name" in ref else []
    return subjects + ([named("resource", ref["uri"], template=True)] if "uri" in ref else [])
