"""Who the caller is."""

from fastapi import APIRouter
from pydantic import Field

from trunkline_common.model.kinds.containers import FolderSpec, folder_key
from trunkline_common.model.resource import Model

from .deps import ActorDep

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
async def who_am_i(actor: ActorDep) -> Me:
    caller = actor.caller
    folders = []
    for folder in actor.catalog.below(FolderSpec, actor.org):
        scope = folder.ref.inside
        if roles := actor.roles(scope):
            key = folder_key(scope, folder.spec)
            folders.append(Membership(tenant=scope.tenant, path=scope.folder, key=key, roles=roles))
    return Me(
        org=caller.org,
        principal=caller.principal,
        started_by=caller.started_by,
        admin=actor.is_admin,
        scheme=caller.scheme,
        scopes=sorted(caller.scopes),
        groups=sorted(caller.groups),
        folders=folders,
    )
