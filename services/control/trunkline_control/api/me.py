"""Who the caller is."""

from fastapi import APIRouter
from pydantic import Field

from trunkline_common.model.kinds.places import FolderSpec, folder_key
from trunkline_common.model.resource import Model, Scope
from trunkline_policy import access

from .deps import CallerDep, NodeDep

router = APIRouter(tags=["caller"])


class Membership(Model):
    tenant: str
    path: str
    key: str
    roles: list[str]


class Me(Model):
    org: str
    principal: str
    started_by: str | None = Field(description="For a job: the user or app whose rights bound its own.")
    admin: bool = Field(description="Whether this token may manage the whole organization.")
    scheme: str
    scopes: list[str]
    groups: list[str]
    folders: list[Membership] = Field(description="Where the caller has a role, inherited ones included.")


@router.get("/me")
async def who_am_i(node: NodeDep, caller: CallerDep) -> Me:
    folders = []
    for folder in node.catalog.below(FolderSpec, Scope(caller.org)):
        scope = folder.ref.inside
        if roles := sorted(access.roles_of(node.catalog, caller, scope)):
            key = folder_key(scope, folder.spec)
            folders.append(Membership(tenant=scope.tenant, path=scope.folder, key=key, roles=roles))
    return Me(
        org=caller.org,
        principal=caller.principal,
        started_by=caller.started_by,
        admin=access.is_admin(caller, caller.org),
        scheme=caller.scheme,
        scopes=sorted(caller.scopes),
        groups=sorted(caller.groups),
        folders=folders,
    )
