"""Stored runs for clients without the tasks extension: a handle, and two tools that take it."""

from collections.abc import Mapping
from typing import Any

from trunkline_common.model.kinds.platform import CANCEL_TOOL, RESULT_TOOL
from trunkline_common.model.resource import Scope
from trunkline_common.protocol.results import Result, output, tool_error

from ..targets import Invocation, ToolDefinition, ToolTarget
from .stored_runs import StoredRun, StoredRuns
from .tasks import timestamp

_HANDLE = {"type": "string", "description": "The handle that the process's tool answered with."}
_WAIT = {"type": "boolean", "default": True, "description": "Wait a while for the process to end."}
_STILL_WORKING = {
    "type": "object",
    "description": f"The process is still running. Call {RESULT_TOOL} with the handle.",
    "properties": {"status": {"const": "working"}, "handle": {"type": "string"}},
    "required": ["status", "handle"],
}
_TOOLS = {
    RESULT_TOOL: ToolDefinition(
        "Get the result of a process that answered with a handle. If it is still running, the answer says so. "
        "Without a handle, list your latest runs and their handles: do that when a call was cut off.",
        {"type": "object", "properties": {"handle": _HANDLE, "wait": _WAIT}, "additionalProperties": False},
        annotations={"readOnlyHint": True},
    ),
    CANCEL_TOOL: ToolDefinition(
        "Stop a process that answered with a handle. What it has already done stays done.",
        {"type": "object", "properties": {"handle": _HANDLE}, "required": ["handle"]},
        annotations={"idempotentHint": True},
    ),
}


def or_handle(schema: Mapping[str, Any]) -> dict[str, Any]:
    """An output schema that also allows a handle. Definitions stay at the root, where references look for them."""
    shared = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    own = {key: value for key, value in schema.items() if key not in shared}
    return {"type": "object", "anyOf": [own, _STILL_WORKING], **shared}


def result_of(run: StoredRun) -> Result:
    if run.status == "completed":
        return dict(run.state["result"])
    if run.status == "cancelled":
        return tool_error("The process was cancelled.")
    if run.status == "failed":
        return tool_error(f"The process failed ({run.error['data']['reason']}): {run.error['message']}")
    job = {"jobId": run.state["jobId"]} if "jobId" in run.state else {}
    advice = f"The process is still running. Do not start it again: call {RESULT_TOOL} with this handle."
    return output({"status": "working", "handle": run.id, **job, **run.progress, "next": advice})


def _summary(run: StoredRun) -> dict[str, str]:
    return {"handle": run.id, "process": run.process, "status": run.status, "started": timestamp(run.created)}


class HandleTarget(ToolTarget):
    """The permissions that count are those in each run's own folder, which `StoredRuns` checks."""

    permissions = ("MCPServers.View",)

    def __init__(self, runs: StoredRuns) -> None:
        self._runs = runs

    async def describe(self, folder: Scope, name: str) -> ToolDefinition | None:
        return _TOOLS[name]

    async def call(self, invocation: Invocation) -> Result:
        handle, server, caller = invocation.arguments.get("handle"), invocation.server, invocation.caller
        if handle is None:
            return output({"runs": list(map(_summary, await self._runs.latest(server, caller)))})
        waits = invocation.name == RESULT_TOOL and invocation.arguments.get("wait", True)
        run = await self._runs.wait(invocation, handle, server.spec.wait if waits else 0)
        if run and invocation.name == CANCEL_TOOL:
            await self._runs.cancel(run)
            if run := await self._runs.find(server, caller, handle):
                return output({"status": run.status, "handle": run.id})
        return result_of(run) if run else tool_error("handle: you have no run with this handle here, or it has expired")
