"""Secret fields of a spec: declaring them, and keeping them out of the stored document.

A field's type says how it is protected. The stored spec holds `MASK` in its place and the value goes into a blob that
is sealed with the store keys, so a service without those keys cannot read it. Writing `MASK` keeps the stored value.
"""

import hashlib
import hmac
import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, TypeVar, cast

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError
from pydantic import AfterValidator, Field, PlainSerializer, ValidatorFunctionWrapHandler, WrapValidator

from ..keys import Keyring
from .base import Ref, Resource, S, Spec, parse

MASK = "********"
Path = tuple[str | int, ...]
_T = TypeVar("_T")
_SUSPECT = re.compile(
    r"secret|token|passw|api[-_ ]?key|access[-_ ]?key|private|credential|auth|bearer|cookie|webhook|://[^/@:]*:[^/@]*@",
    re.I,
)
_REFERENCE = re.compile(r"%ASSETS/[^%]+%", re.I)  # names an asset and holds nothing itself
_hasher = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)  # OWASP's Argon2id settings


class _Secret(str):
    def protect(self, stored: list[str]) -> str:
        """The form to store. It is one of `stored` when that already stands for this value."""
        return str(self)

    def __repr__(self) -> str:
        return MASK


class _Sensitive(_Secret):
    pass


class _Scalar(_Sensitive):
    """A number or a truth value, as JSON text."""

    def protect(self, stored: list[str]) -> Any:
        return json.loads(self)


def _as_scalar(value: Any, validate: ValidatorFunctionWrapHandler) -> _Scalar:
    return _Scalar(MASK if value == MASK else json.dumps(validate(value)))


class _Password(_Secret):
    def protect(self, stored: list[str]) -> str:
        return next((old for old in stored if password_matches(old, self)), None) or _hasher.hash(self)


class _ClientSecret(_Secret):
    def protect(self, stored: list[str]) -> str:
        return _digest(self)


_NEVER_SHOWN = Field(json_schema_extra={"format": "password"})
SecretText = Annotated[str, _NEVER_SHOWN, AfterValidator(_Secret)]
"""Stored encrypted and never shown."""
SensitiveText = Annotated[str, AfterValidator(_Sensitive)]
"""Stored encrypted; shown unless its name or value looks like a secret."""
SensitiveScalar = Annotated[_T, WrapValidator(_as_scalar), PlainSerializer(lambda text: text)]
"""An `int` or a `bool` that is stored encrypted, and shown. The spec holds it as its JSON text."""
Password = Annotated[str, _NEVER_SHOWN, AfterValidator(_Password)]
"""Stored as an encrypted Argon2 hash."""
ClientSecret = Annotated[str, _NEVER_SHOWN, AfterValidator(_ClientSecret)]
"""Stored as an encrypted SHA-256 hash: it is checked at every token request, and no person has to remember it."""


class NothingToKeep(ValueError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{MASK} keeps the stored value, but none is stored")
        self.path = path


def password_matches(stored: str, password: str) -> bool:
    """Slow on purpose: call it off the event loop."""
    try:
        return _hasher.verify(stored, password)
    except (VerificationError, InvalidHashError):
        return False


def client_secret_matches(stored: str, secret: str) -> bool:
    return hmac.compare_digest(stored, _digest(secret))


def _digest(secret: str) -> str:
    return "sha256:" + hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def document(spec: Spec) -> dict[str, Any]:
    """A spec as JSON data, without the values that are defaults."""
    return spec.model_dump(mode="json", exclude_defaults=True)


def _find(value: Any, path: Path = ()) -> Iterator[tuple[Path, _Secret]]:
    if isinstance(value, _Secret):
        yield path, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _find(item, (*path, key))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _find(item, (*path, index))


def _secrets(spec: Spec) -> Iterator[tuple[Path, _Secret]]:
    return _find(spec.model_dump(exclude_defaults=True))


def replace_at(data: dict[str, Any], values: dict[Path, str]) -> dict[str, Any]:
    for path, value in values.items():
        holder: Any = data
        for step in path[:-1]:
            holder = holder[step]
        holder[path[-1]] = value
    return data


def has_password(spec: Spec) -> bool:
    return any(isinstance(secret, _Password) for _, secret in _secrets(spec))


def hashed_keys(spec: Spec) -> set[str]:
    """The top-level keys that hold a password or client secrets."""
    return {str(path[0]) for path, secret in _secrets(spec) if isinstance(secret, _Password | _ClientSecret)}


def split(spec: Spec, stored: dict[Path, str]) -> tuple[dict[str, Any], dict[Path, str]]:
    """The masked document and the protected values. Equal input gives equal output. Slow if there is a password."""
    values = {}
    for path, secret in _secrets(spec):
        if secret != MASK:
            values[path] = secret.protect([stored[path]] if path in stored else [])
        elif path in stored:
            values[path] = stored[path]
        else:
            raise NothingToKeep(path)
    return replace_at(document(spec), dict.fromkeys(values, MASK)), values


def _context(ref: Ref, uid: str) -> str:
    return f"resource {ref.kind} {ref.scope} {uid}"


def seal(ref: Ref, uid: str, values: dict[Path, str], keys: Keyring) -> bytes | None:
    return keys.seal(json.dumps(list(values.items())).encode(), _context(ref, uid)) if values else None


def unseal(resource: Resource[Spec], keys: Keyring) -> dict[Path, str]:
    if resource.sealed is None:
        return {}
    pairs = json.loads(keys.open(resource.sealed, _context(resource.ref, resource.uid)))
    return {tuple(path): value for path, value in pairs}


def reveal(resource: Resource[S], keys: Keyring) -> S:
    """The spec with its secrets; for a password or client secret, the hash."""
    return cast(S, parse(resource.ref.kind, replace_at(document(resource.spec), unseal(resource, keys))))


def looks_secret(name: str, value: str) -> bool:
    if _REFERENCE.fullmatch(value):
        return False
    return bool(_SUSPECT.search(f"{name} {value}") or re.search(r"(^|[-_])(key|pat|pwd?|pass|dsn)$", name, re.I))


def display(resource: Resource[Spec], keys: Keyring, *, wary: bool = False) -> dict[str, Any]:
    """The document to show to someone who may view the resource. `wary` masks what looks harmless too."""
    sensitive = {path for path, secret in _secrets(resource.spec) if isinstance(secret, _Sensitive)}
    values = unseal(resource, keys) if sensitive else {}
    shown = {path: values[path] for path in sensitive if not looks_secret(str(path[-1]), str(values[path]))}
    if wary:
        shown = {path: value for path, value in shown.items() if _REFERENCE.fullmatch(str(value))}
    return replace_at(document(resource.spec), shown)


def kept_unseen(spec: Spec, old: Resource[Spec], keys: Keyring) -> list[Path]:
    """Where `spec` keeps a secret of `old` that is sent on somewhere and that `display` hides."""
    stored = unseal(old, keys)
    return [
        path
        for path, secret in _secrets(spec)
        if secret == MASK
        and path in stored
        and not isinstance(secret, _Password | _ClientSecret)
        and (not isinstance(secret, _Sensitive) or looks_secret(str(path[-1]), str(stored[path])))
    ]
