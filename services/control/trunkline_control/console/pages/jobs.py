"""A folder's jobs and their logs."""

from starlette.responses import Response

from ... import jobs
from ..routes import FOLDER, Routes
from ..visit import Visit

routes = Routes()

_SHOWN = 200


@routes.get(FOLDER + "/jobs")
async def listing(visit: Visit) -> Response:
    found = await jobs.list_jobs(visit.node, visit.caller, visit.scope, visit.asked("server"), limit=_SHOWN)
    return visit.render("jobs.html", jobs=found, limit=_SHOWN)


@routes.get(FOLDER + "/jobs/{name}")
async def show(visit: Visit) -> Response:
    which = (visit.node, visit.caller, visit.scope, visit.name)
    job = await jobs.get_job(*which)
    return visit.render("job.html", job=job, log=await jobs.job_log(*which) if visit.may("Logs.View") else None)


@routes.post(FOLDER + "/jobs/{name}/stop")
async def stop(visit: Visit) -> Response:
    job = await jobs.stop_job(visit.node, visit.caller, visit.scope, visit.name)
    return visit.redirect(f"{visit.place()}/jobs/{job.id}", "stopping")
