"""The audit records of changes that were refused."""

from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakSet

from starlette.requests import HTTPConnection

from trunkline_common.base.errors import Failure
from trunkline_common.model.resource import Ref

from ..actor import Actor
from ..scopes import container_of, folder_named
from .changes import change_data

_recorded: WeakSet[Failure] = WeakSet()


def record_refusal(actor: Actor, ref: Ref, action: str, failure: Failure, name: str | None = None) -> None:
    """Record a 403 once, in the caller's own organization, so that nobody can write to another's trail."""
    if failure.status != 403 or failure in _recorded:
        return
    _recorded.add(failure)
    data = change_data(actor.caller, ref, action, name)
    if data.org != actor.caller.org:
        data.org, data.tenant, data.folder = actor.org
    data.outcome, data.reason = "refused", failure.reason.name
    actor.audit.record("trunkline.change", data)


@contextmanager
def refusals_recorded(actor: Actor, ref: Ref, action: str) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        record_refusal(actor, ref, action, failure)
        raise


def record_refused_request(actor: Actor, request: HTTPConnection, failure: Failure) -> None:
    """For a write that was refused before any operation knew its resource: record the request's method and path."""
    method, params, scope = request.scope["method"], request.path_params, actor.org
    if method in ("GET", "HEAD"):
        return
    if params.get("org") == scope.org and "tenant" in params:  # never reveal another organization's folder paths
        scope = folder_named(actor.catalog, scope.org, params["tenant"], params.get("folder", ""))
    record_refusal(actor, container_of(scope), method, failure, request.scope["path"])
