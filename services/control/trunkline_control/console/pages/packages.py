"""The packages that a folder's processes can run."""

from starlette.datastructures import UploadFile
from starlette.responses import Response

from trunkline_common.base.errors import Failure
from trunkline_common.model.packages.archive import PackageSettings
from trunkline_common.web.csrf import MAX_FORM

from ... import packages
from ..routes import FOLDER, PageRoute, Routes
from ..visit import Visit

routes = Routes()


@routes.get(FOLDER + "/packages")
async def listing(visit: Visit) -> Response:
    return _page(visit)


def _page(visit: Visit, status: int = 200, error: str = "") -> Response:
    found = packages.list_packages(visit, visit.scope)
    rows = [(package, packages.users_of(visit.catalog, package, visit.scope)) for package in found]
    return visit.render("packages.html", status, packages=rows, error=error)


def _upload_limit(visit: Visit) -> int:
    packages.require_publisher(visit, visit.scope)
    return PackageSettings.load().max_package + MAX_FORM


async def publish(visit: Visit) -> Response:
    upload = visit.form.get("package")
    try:
        data = await upload.read() if isinstance(upload, UploadFile) else b""
        await packages.publish_package(visit, visit.scope, data)
    except Failure as failure:
        return _page(visit, failure.reason.status, str(failure))
    finally:
        await visit.form.close()
    return visit.redirect(f"{visit.place()}/packages", "published")


routes.append(PageRoute(FOLDER + "/packages", publish, ("POST",), _upload_limit))


@routes.post(FOLDER + "/packages/delete")
async def delete(visit: Visit) -> Response:
    feed = visit.scope._replace(folder=visit.entered("folder"))
    await packages.delete_package(visit, feed, visit.entered("name"), visit.entered("version"))
    return visit.redirect(f"{visit.place()}/packages", "deleted")
