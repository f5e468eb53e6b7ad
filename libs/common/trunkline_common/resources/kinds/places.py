"""Organizations, tenants and folders: the resources that hold others."""

import uuid
from collections.abc import Iterator

from pydantic import Field

from ..base import Level, Problem, Ref, Scope, Spec, Tree, kind

# Ids are derived from names, so that rebuilding from a manifest keeps every URL and claim.
_NAMESPACE = uuid.UUID("6f1f3c52-9d0e-4b7a-8a55-7472756e6b6c")
_URL_NAME = r"[A-Za-z0-9]([A-Za-z0-9_-]{0,62}[A-Za-z0-9])?"
_URL_NAME_RULE = "up to 64 letters, digits, hyphens and underscores that start and end with a letter or digit"


@kind(
    "org",
    Level.PLATFORM,
    key="orgs",
    name_pattern=rf"(?!(?i:api|console)$){_URL_NAME}",
    name_rule=f"{_URL_NAME_RULE}, but not api or console",
)
class OrgSpec(Spec):
    pass


@kind("tenant", Level.ORG, key="tenants", name_pattern=_URL_NAME, name_rule=_URL_NAME_RULE)
class TenantSpec(Spec):
    pass


@kind(
    "folder",
    Level.TENANT,  # or in another folder
    key="folders",
    permission="Folders",
    name_pattern=r"\w([\w .'&()-]{0,98}[\w)])?",
    name_rule="up to 100 letters, digits, spaces and _.'&()- that start with a letter or digit",
)
class FolderSpec(Spec):
    key: uuid.UUID | None = Field(None, description="The GUID in its servers' URLs. Default: derived from the names.")

    def problems(self, ref: Ref, tree: Tree) -> Iterator[Problem]:
        if self.key is None:
            return
        for other in tree.below(FolderSpec, Scope(ref.scope.org, ref.scope.tenant)):
            if other.ref != ref and folder_key(other.ref.inside, other.spec) == str(self.key):
                yield Problem(("key",), f"the folder {other.ref.inside.folder} has this key too")


def derived_id(scope: Scope) -> str:
    """The id of an organization (the `prt_id` claim) or a tenant, and a folder's default key."""
    return str(uuid.uuid5(_NAMESPACE, str(scope)))


def folder_key(folder: Scope, spec: FolderSpec) -> str:
    return str(spec.key or derived_id(folder))


def key_of(tree: Tree, folder: Scope) -> str:
    """The key of the folder at a scope."""
    parent, _, name = folder.folder.rpartition("/")
    found = tree.get(FolderSpec, folder._replace(folder=parent), name)
    return folder_key(folder, found.spec) if found else derived_id(folder)
