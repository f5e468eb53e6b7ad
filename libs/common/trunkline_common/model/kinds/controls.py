"""The controls that any server can have: rules, a quota and pinned tools."""

import fnmatch
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ...base.units import Seconds
from ..resource import Level, Model, Problem, Ref, Spec, Tree, kind
from .principals import missing_principal


def _principal_glob(text: str) -> str:
    prefix, colon, name = (part.strip() for part in text.casefold().partition(":"))
    if (prefix, colon) != ("*", "") and (prefix not in ("user", "group", "app", "job") or not name):
        raise ValueError("must be *, or user:, group:, app: or job: and a name or glob")
    return prefix + colon + name


def _tool_glob(text: str) -> str:
    if not text.strip():
        raise ValueError("must be a tool's name or a glob")
    return text.strip()


ToolGlob = Annotated[str, Field(max_length=256), AfterValidator(_tool_glob)]
PrincipalGlob = Annotated[str, Field(max_length=300), AfterValidator(_principal_glob)]


def any_glob(globs: Iterable[str], flags: int = 0) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)), flags)


class Rule(Model):
    effect: Literal["allow", "deny"] = Field(description="A deny wins over any allow.")
    principals: list[PrincipalGlob] = Field(
        ["*"],
        min_length=1,
        max_length=200,
        description="Whom it covers: `user:NAME`, `group:NAME`, `app:NAME` or `job:*`, with globs. Default: everyone.",
    )
    tools: list[ToolGlob] = Field(
        ["*"], min_length=1, max_length=500, description="Tool names or globs, such as `delete_*`. Default: all."
    )

    @cached_property
    def _principals(self) -> re.Pattern[str]:
        return any_glob(self.principals)

    @cached_property
    def _tools(self) -> re.Pattern[str]:
        """A deny ignores letter case, because a server may treat `Delete` as `delete`."""
        return any_glob(self.tools, re.IGNORECASE if self.effect == "deny" else 0)

    def names_group(self, group: str) -> bool:
        """Whether belonging to `group:NAME` can decide if the rule covers someone."""
        return "*" not in self.principals and self._principals.match(group) is not None

    def covers(self, principals: Iterable[str], tool: str) -> bool:
        return self._tools.match(tool) is not None and any(map(self._principals.match, principals))


def rule_problems(rules: Sequence[Rule], ref: Ref, tree: Tree) -> Iterator[Problem]:
    """A deny with a misspelled name would deny nothing, and nobody would notice."""
    for number, rule in enumerate(rules):
        for index, principal in enumerate(rule.principals):
            if not re.search(r"^job:|[*?[]", principal):
                yield from missing_principal(principal, ref, tree, "rules", number, "principals", index)


class RateLimit(Model):
    calls: int = Field(ge=1, description="Tool calls that one caller may make in any such period.")
    per: Seconds = Field(description="The period, such as `1m`.", examples=["1m"])


class Pin(Model):
    digest: str
    bridged: str | None = None
    """The digest without an `outputSchema` that revisions before 2026-07-28 cannot carry."""
    definition: str
    """JSON text, in ASCII. Empty if there was no room for it."""


@kind("pins", Level.FOLDER)
class PinsSpec(Spec):
    """What is known of a pinned server's tools, by their names. Named by the server's uid."""

    approved: dict[str, Pin] = Field({})
    pending: dict[str, Pin] = Field({})

    def approves(self, name: str, digest: str) -> bool:
        pin = self.approved.get(name)
        return pin is not None and digest in (pin.digest, pin.bridged)
