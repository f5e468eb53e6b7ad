"""A resource as someone wrote it, and the spec that this stands for."""

import copy
import difflib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from trunkline_common.model import secrets
from trunkline_common.model.resource import Level, Problem, Ref, Resource, Scope, Spec, kinds

from .problems import MAX_DEPTH, Invalid, Path

CONTAINERS = ("org", "tenant", "folder")
Spelling = Callable[[Path], str | None]
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_MAX_FAULTS = 5000
_LASTING = {"folder": {"key"}, "server": {"disabled"}}
_WORDING = {
    "missing": "is required",
    "string_type": "must be text",
    "list_type": "must be a list",
    "dict_type": "must be a mapping of keys",
    "model_type": "must be a mapping of keys",
    "uuid_parsing": "must be a GUID",
    "union_tag_invalid": "is not of a known type",
}


@dataclass(frozen=True)
class Declaration:
    ref: Ref
    fields: dict[str, Any]
    path: Path = ()
    """Where its fields are in the input."""
    name_path: Path = ("name",)
    merge: bool = False
    """Whether keys that it omits keep their stored values."""
    other_keys: tuple[str, ...] = ()
    """Keys that may stand beside its fields."""


def level_of(scope: Scope) -> Level:
    return (Level.PLATFORM, Level.ORG, Level.TENANT, Level.FOLDER)[sum(map(bool, scope))]


def container_of(scope: Scope) -> Ref:
    """The organization, tenant or folder that opens a scope."""
    if scope.folder:
        parent, _, name = scope.folder.rpartition("/")
        return Ref("folder", scope._replace(folder=parent), name)
    return Ref("tenant", Scope(scope.org), scope.tenant) if scope.tenant else Ref("org", Scope(), scope.org)


def declarable(spec: Spec | type[Spec]) -> bool:
    return bool(spec.kind.key and getattr(spec, "declarable", True))


def to_spec(declared: Declaration, old: Resource[Spec] | None, reset: bool, spelling: Spelling | None) -> Spec:
    """Validate a declaration. With `reset`, omitted keys return to their defaults even if it merges."""
    kind = kinds()[declared.ref.kind]
    if not re.fullmatch(kind.name_pattern, declared.ref.name):
        raise Invalid([Problem(declared.name_path, f"the name must be {kind.name_rule}")])
    stored = secrets.document(old.spec) if old else {}
    lasting = _lasting(old.spec) if old else set()
    kept = {key: value for key, value in stored.items() if key in lasting or (declared.merge and not reset)}
    data = {key: value for key, value in (kept | declared.fields).items() if value is not None}
    try:
        variant = kind.spec.variant(data)
    except ValueError as error:
        raise Invalid([Problem((*declared.path, "type"), str(error))]) from None
    if old and type(old.spec) is not variant:
        text = f"is {stored.get('type')} and cannot change; delete the {kind.name} first"
        raise Invalid([Problem((*declared.path, "type"), text)])
    if not (old or declarable(variant)):
        raise Invalid(
            [Problem((*declared.path, "type"), f"a {data['type']} {kind.name} registers itself; start it first")]
        )
    if problems := list(_unstorable(data, declared.path)):
        raise Invalid(problems)
    return _validate(variant, data, declared, spelling)


def _lasting(spec: Spec) -> set[str]:
    """Keys that must not go just because nobody repeated them: a password, a folder's URLs, a server's being off."""
    keys = secrets.hashed_keys(spec) | _LASTING.get(spec.kind.name, set())
    if not declarable(spec):  # and what it said of itself when it registered
        keys |= {to_camel(name) for name in type(spec).model_fields.keys() - spec.kind.spec.model_fields.keys()}
    return keys


def _validate(variant: type[Spec], data: dict[str, Any], declared: Declaration, spelling: Spelling | None) -> Spec:
    try:
        return variant.model_validate(data)
    except ValidationError as error:
        if error.error_count() > _MAX_FAULTS:  # to put them all into words would take seconds
            raise Invalid([Problem(declared.path, f"has {error.error_count():,} faults")]) from None
        faults = [(_locate(fault, data), fault) for fault in error.errors(include_input=False)]
    if spelling:  # `PORT: 8080` and `version: 1.10` are text, as spelled, wherever text is wanted
        data = copy.deepcopy(data)
        texts = {path: spelling((*declared.path, *path)) for path, fault in faults if fault["type"] == "string_type"}
        secrets.replace_at(data, {path: text for path, text in texts.items() if text is not None})
        return _validate(variant, data, declared, None)
    known = [*(field.alias or name for name, field in variant.model_fields.items()), *declared.other_keys]
    problems = (
        Problem((*declared.path, *path), word(fault, known if len(path) == 1 else [])) for path, fault in faults
    )
    raise Invalid(dict.fromkeys(problems))


def _locate(fault: ErrorDetails, data: Any) -> Path:
    """The fault's place in the data, without the labels that pydantic adds for unions and keys."""
    path: list[str | int] = []
    for step in fault["loc"]:
        if (isinstance(data, dict) and step in data) or (isinstance(data, list) and isinstance(step, int)):
            path.append(step)
            data = data[step]  # type: ignore[index]
    return (*path, fault["loc"][-1]) if fault["type"] == "missing" else tuple(path)


def word(fault: ErrorDetails, known_keys: list[str]) -> str:
    if fault["type"] != "extra_forbidden":
        return _WORDING.get(fault["type"]) or fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if close := difflib.get_close_matches(str(fault["loc"][-1]), known_keys, 1):
        return f"unknown key; did you mean {close[0]}?"
    return f"unknown key; the keys here are {', '.join(known_keys)}" if known_keys else "unknown key"


def _unstorable(value: Any, path: Path) -> Iterator[Problem]:
    if len(path) > MAX_DEPTH:
        yield Problem(path[:1], f"nested more than {MAX_DEPTH} deep")
    elif isinstance(value, str) and _UNSTORABLE.search(value):
        yield Problem(path, "must not hold a NUL character or half a surrogate pair")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from list(_unstorable(key, path)) or _unstorable(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unstorable(item, (*path, index))
