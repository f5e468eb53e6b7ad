"""A folder's jobs."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse

from trunkline_common.model.resource import Model
from trunkline_common.store.jobs import JobState

from .. import jobs
from ..jobs import JobRecord
from .deps import FOLDER, CallerDep, FolderDep, NodeDep

router = APIRouter(prefix=FOLDER + "/jobs", tags=["jobs"])


class JobList(Model):
    items: list[JobRecord]


@router.get("")
async def list_jobs(
    node: NodeDep,
    caller: CallerDep,
    scope: FolderDep,
    server: str | None = None,
    state: JobState | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> JobList:
    """The newest first."""
    return JobList(items=await jobs.list_jobs(node, caller, scope, server, state, limit))


@router.get("/{job}")
async def get_job(node: NodeDep, caller: CallerDep, scope: FolderDep, job: str) -> JobRecord:
    """`job` is an id, or the start of one."""
    return await jobs.get_job(node, caller, scope, job)


@router.get("/{job}/log", response_class=PlainTextResponse)
async def get_job_log(node: NodeDep, caller: CallerDep, scope: FolderDep, job: str) -> str:
    """The end of what the job printed, with its secrets blanked."""
    return await jobs.job_log(node, caller, scope, job)


@router.post("/{job}/stop", status_code=202)
async def stop_job(node: NodeDep, caller: CallerDep, scope: FolderDep, job: str) -> JobRecord:
    """The job ends within a few seconds, on whichever instance has it."""
    return await jobs.stop_job(node, caller, scope, job)
