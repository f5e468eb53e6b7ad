"""Converting between scopes and the organizations, tenants and folders that they stand for."""

from trunkline_common.model.resource import Level, Ref, Scope
from trunkline_common.store.catalog import Catalog


def level_of(scope: Scope) -> Level:
    return (Level.PLATFORM, Level.ORG, Level.TENANT, Level.FOLDER)[sum(map(bool, scope))]


def container_of(scope: Scope) -> Ref:
    """The organization, tenant or folder that opens a scope."""
    if scope.folder:
        parent, _, name = scope.folder.rpartition("/")
        return Ref("folder", scope._replace(folder=parent), name)
    return Ref("tenant", Scope(scope.org), scope.tenant) if scope.tenant else Ref("org", Scope(), scope.org)


def folder_named(catalog: Catalog, org: str, tenant: str, key_or_path: str) -> Scope:
    """The folder need not exist."""
    path = key_or_path.replace(":", "/").strip("/")
    return catalog.folder_by_key(org, tenant, key_or_path) or Scope(org, tenant, path)
