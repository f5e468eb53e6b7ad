"""What Kubernetes says of a job whose pod is not connected."""

from typing import NamedTuple

from .api import Api, ApiError, Object

_HOPELESS = {
    *("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"),
    *("CreateContainerConfigError", "CreateContainerError", "RunContainerError"),
}


class Status(NamedTuple):
    why: str
    final: bool = False
    """Waiting longer is of no use."""
    exit_code: int | None = None


async def status_of(api: Api, name: str, *, has_run: bool) -> Status:
    try:
        if pods := await api.find("pods", labelSelector=f"batch.kubernetes.io/job-name={name}"):
            return _of_pod(pods[0]["status"])
        if has_run:
            return Status("it was deleted", final=True)
        if refusals := await api.find("events", fieldSelector=f"involvedObject.name={name},reason=FailedCreate"):
            return Status(refusals[-1]["message"], final=True)
    except ApiError as error:
        return Status(str(error))
    return Status("Kubernetes has not created it")


def _of_pod(status: Object) -> Status:
    state: Object = next((container["state"] for container in status.get("containerStatuses", ())), {})
    if status.get("phase") == "Failed" and status.get("reason"):  # evicted, or refused by its node
        return Status(_told(status), final=True)
    if ended := state.get("terminated"):
        return Status(f"it ended with status {ended['exitCode']} ({_told(ended)})", True, ended["exitCode"])
    if waiting := state.get("waiting"):
        return Status(_told(waiting), final=waiting.get("reason") in _HOPELESS)
    if "running" in state:
        return Status("it runs, but does not reach the relay")
    unmet = [condition for condition in status.get("conditions", ()) if condition["status"] == "False"]
    return Status(_told(unmet[0]) if unmet else "it is pending")


def _told(part: Object) -> str:
    return ": ".join(part[key].strip()[-500:] for key in ("reason", "message") if part.get(key))
