"""A folder's jobs and their logs."""

from starlette.responses import Response

from ... import jobs
from ..routes import FOLDER, Routes
from ..visit import Visit

routes = Routes()

_MAX_ROWS = 200


@routes.get(FOLDER + "/jobs")
async def listing(visit: Visit) -> Response:
    found = await jobs.list_jobs(visit, visit.scope, visit.asked("server"), limit=_MAX_ROWS)
    return visit.render("jobs.html", jobs=found, limit=_MAX_ROWS)


@routes.get(FOLDER + "/jobs/{name}")
async def show(visit: Visit) -> Response:
    job = await jobs.get_job(visit, visit.scope, visit.name)
    log = await jobs.job_log(visit, visit.scope, visit.name) if visit.may("Logs.View") else None
    return visit.render("job.html", job=job, log=log)


@routes.post(FOLDER + "/jobs/{name}/stop")
async def stop(visit: Visit) -> Response:
    job = await jobs.stop_job(visit, visit.scope, visit.name)
    return visit.redirect(f"{visit.place()}/jobs/{job.id}", "stopping")
