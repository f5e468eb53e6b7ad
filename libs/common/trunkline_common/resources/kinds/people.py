"""Users, groups and apps, and the principals (`user:NAME`, `group:NAME`, `app:NAME`) that name them."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ..base import Level, Problem, Ref, Scope, Spec, Tree, kind
from ..secrets import ClientSecret, Password


def _principal(text: str) -> str:
    sort, _, name = text.partition(":")
    sort = sort.strip().lower()
    if sort not in ("user", "group", "app") or not name.strip():
        raise ValueError("must be user:NAME, group:NAME or app:NAME")
    return f"{sort}:{name.strip().casefold()}"


Principal = Annotated[str, AfterValidator(_principal)]
"""Always in lower case."""
GrantedScope = Literal["OR.Execution", "OR.Jobs"]


@kind(
    "user",
    Level.ORG,
    key="users",
    name_pattern=r"\w[\w.+'@-]{0,253}",
    name_rule="an email address or a user name",
    ignore_case=True,
)
class UserSpec(Spec):
    password: Password | None = Field(None, min_length=8, description="For signing in. Stored as a hash.")
    admin: bool = Field(False, description="May manage everything in the organization. Calling still needs a role.")


@kind(
    "group",
    Level.ORG,
    key="groups",
    name_pattern=r"\w([\w .@-]{0,126}\w)?",
    name_rule="up to 128 letters, digits, spaces and _.@-",
    ignore_case=True,
)
class GroupSpec(Spec):
    members: list[Principal] = Field([], description="Users, as `user:NAME`.")

    @cached_property
    def member_set(self) -> frozenset[str]:
        return frozenset(self.members)

    def problems(self, ref: Ref, tree: Tree) -> Iterator[Problem]:
        for index, member in enumerate(self.members):
            if not member.startswith("user:"):
                yield Problem(("members", index), "a group holds users only")
        yield from unknown_principals(self.members, ("members",), ref, tree)


@kind("app", Level.ORG, key="apps", ignore_case=True)
class AppSpec(Spec):
    secrets: list[Annotated[ClientSecret, Field(min_length=8)]] = Field(
        [], max_length=2, description="Client secrets. Two can be live at once, for rotation. Stored as hashes."
    )
    application_scopes: list[GrantedScope] = Field([], description="What client credentials may ask for.")
    admin: bool = Field(False, description="May manage everything in the organization, with the scope `OR.Default`.")


_PRINCIPAL_KINDS: dict[str, type[Spec]] = {"user": UserSpec, "group": GroupSpec, "app": AppSpec}


def unknown_principals(
    principals: Iterable[str], path: tuple[str | int, ...], ref: Ref, tree: Tree
) -> Iterator[Problem]:
    for index, principal in enumerate(principals):
        sort, _, name = principal.partition(":")
        if tree.get(_PRINCIPAL_KINDS[sort], Scope(ref.scope.org), name) is None:
            yield Problem((*path, index), f"the organization has no {sort} named {name}")
