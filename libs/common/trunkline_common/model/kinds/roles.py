"""Folder roles and their members. A role holds in its folder and in every folder inside it."""

from collections.abc import Iterator
from functools import cached_property

from pydantic import Field

from ..resource import Level, Problem, Ref, Spec, Tree, kind
from .principals import Principal, missing_principals

# A permission is `Subject.Verb`; the values here are glob patterns, and a leading `!` takes away.
_CONTENT = ("MCPServers", "Assets", "Packages", "Processes", "Connectors", "Connections", "ApiWorkflows")
_USABLE = ("Folders", "MCPServers", "Processes", "Connectors", "Connections", "ApiWorkflows", "Jobs")
ROLES: dict[str, tuple[str, ...]] = {
    "Automation User": (*(f"{subject}.View" for subject in _USABLE), "Jobs.Create"),
    "Automation Developer": ("Folders.View", "Jobs.*", "Logs.View", "Runtimes.*", *(f"{s}.*" for s in _CONTENT)),
    "Folder Administrator": ("*", "!Jobs.Create"),
}


@kind(
    "role",
    Level.FOLDER,
    key="roles",
    permission="Roles",
    name_pattern="|".join(ROLES),
    name_rule="one of " + ", ".join(ROLES),
)
class RoleSpec(Spec):
    members: list[Principal] = Field([], description="`user:NAME`, `group:NAME` or `app:NAME`.")

    @cached_property
    def member_set(self) -> frozenset[str]:
        return frozenset(self.members)

    def problems(self, ref: Ref, tree: Tree) -> Iterator[Problem]:
        return missing_principals(self.members, ref, tree, "members")
