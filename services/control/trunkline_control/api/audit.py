"""The audit trail and usage statistics."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from ..audit import query
from ..audit.export import MEDIA_TYPES, ExportFormat, export
from .deps import FOLDER, ORG, ActorDep, FolderDep

router = APIRouter(tags=["audit"])


class PageQuery(query.AuditFilter):
    limit: int = Field(100, ge=1, le=1000)
    cursor: str | None = Field(None, description="The `next` of the page before.")


class ExportQuery(query.AuditFilter):
    format: ExportFormat = "csv"


@router.get(ORG + "/audit")
async def search_audit(actor: ActorDep, org: str, params: Annotated[PageQuery, Query()]) -> query.AuditPage:
    return await query.search(actor, org, params, params.limit, params.cursor)


@router.get(ORG + "/audit/export", response_class=StreamingResponse)
async def export_audit(actor: ActorDep, org: str, params: Annotated[ExportQuery, Query()]) -> StreamingResponse:
    """Every matching event, newest first, as CSV or JSON Lines."""
    headers = {"content-disposition": f'attachment; filename="audit.{params.format}"'}
    chunks = await export(actor, org, params, params.format)
    return StreamingResponse(chunks, headers=headers, media_type=MEDIA_TYPES[params.format])


@router.get(FOLDER + "/usage")
async def usage(
    actor: ActorDep,
    folder: FolderDep,
    server: Annotated[query.Text | None, Query(description="Default: all of the folder's together.")] = None,
    since: Annotated[datetime | None, Query(description="Default: a day ago.")] = None,
    until: datetime | None = None,
    step: Annotated[int, Query(ge=1, le=1440, description="Minutes in each sum.")] = 1,
) -> list[query.Minute]:
    now = datetime.now(UTC)
    return await query.usage(actor, folder, server, since or now - timedelta(days=1), until or now, step)
