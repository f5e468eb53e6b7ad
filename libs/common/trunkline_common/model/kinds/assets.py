"""Assets: a folder's named values, which a server's headers and variables refer to as `%ASSETS/Name%`."""

from collections.abc import Iterator, Mapping
from typing import Self

from pydantic import Field, model_validator

from ...base.secret_texts import REFERENCE
from ..resource import Level, Model, Problem, Scope, Spec, Tree, kind, missing
from ..secrets import SecretText, SensitiveScalar, SensitiveText


class Credential(Model):
    username: SensitiveText = Field(description="The user name.")
    password: SecretText = Field(description="Never shown.")


@kind(
    "asset",
    Level.FOLDER,
    key="assets",
    permission="Assets",
    name_pattern=r"\w([\w .-]{0,126}\w)?",
    name_rule="up to 128 letters, digits, spaces and _.-",
    ignore_case=True,
)
class AssetSpec(Spec):
    text: SensitiveText | None = Field(None, description="Text.")
    integer: SensitiveScalar[int] | None = Field(None, description="A whole number.")
    boolean: SensitiveScalar[bool] | None = Field(None, description="Used as `true` or `false`.")
    secret: SecretText | None = Field(None, description="Text that is never shown.")
    credential: Credential | None = Field(None, description="`username` and `password`; used as `username:password`.")
    mounted: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9_-][A-Za-z0-9._-]{0,252}$",
        description="The name of a secret file that the operator mounts for this organization. It is read at each use.",
    )

    @model_validator(mode="after")
    def _one_value(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError("an asset has exactly one of " + ", ".join(type(self).model_fields))
        return self


def missing_assets(values: Mapping[str, str] | list[str], folder: Scope, tree: Tree, *path: str) -> Iterator[Problem]:
    for key, value in enumerate(values) if isinstance(values, list) else values.items():
        for name in REFERENCE.findall(value):
            yield from missing(AssetSpec, name, folder, tree, *path, key)
