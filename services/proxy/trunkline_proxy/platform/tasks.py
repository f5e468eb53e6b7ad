"""Stored runs as the tasks extension shows them."""

from datetime import UTC, datetime
from typing import Any

from trunkline_common.protocol.message import Message
from trunkline_common.protocol.revisions import CAPABILITIES_KEY, META
from trunkline_runtime import rpc

from .stored_runs import StoredRun

EXTENSION = META + "tasks"
METHODS = ("tasks/get", "tasks/update", "tasks/cancel")
_POLL_INTERVAL_MS = 1000


def declared_by(request: Message) -> bool:
    return EXTENSION in rpc.as_object(rpc.as_object(request.meta_value(CAPABILITIES_KEY)).get("extensions"))


def created(run: StoredRun) -> dict[str, Any]:
    return _task(run) | {"resultType": "task"}


def detailed(run: StoredRun) -> dict[str, Any]:
    if run.status == "completed":
        return _task(run) | {"result": {"resultType": "complete"} | run.state["result"]}
    return _task(run) | ({"error": run.error} if run.status == "failed" else {})


def _task(run: StoredRun) -> dict[str, Any]:
    text = {"working": run.progress.get("message"), "failed": run.error["message"]}.get(run.status)
    return {
        "taskId": run.id,
        "status": run.status,
        "createdAt": timestamp(run.created),
        "lastUpdatedAt": timestamp(run.updated),
        "ttlMs": round((run.expires - run.created) * 1000),
        "pollIntervalMs": _POLL_INTERVAL_MS,
    } | ({"statusMessage": text} if text else {})


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
