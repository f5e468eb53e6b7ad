"""Finds out whether the sandbox works on this machine."""

import asyncio
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from trunkline_common.base.errors import Failure, Reason, Refusal

from ..settings import JobsSettings
from .command import Command, Mount
from .network.policy import NetworkPolicy
from .sandbox import Bubblewrap, error_tail, missing_packages

NO_SANDBOX = Reason("no_sandbox", 503, "The machine of the jobs service has no working sandbox.")


async def working_sandbox(
    settings: JobsSettings, root: Path, programs: Mapping[str, Path], private: Sequence[Path]
) -> Bubblewrap:
    """Raises `Refusal` with the cause, and what to do about it."""
    if sys.platform != "linux":
        raise Refusal(NO_SANDBOX, "The sandbox for jobs needs Linux.")
    if missing := " ".join(missing_packages()):
        raise Refusal(NO_SANDBOX, f"The sandbox for jobs is not installed. On Debian or Ubuntu: apt install {missing}.")
    scratch, empty = root / ".scratch", root / ".empty"
    for folder in (scratch, empty):
        await asyncio.to_thread(folder.mkdir, exist_ok=True)
    sandbox = await asyncio.to_thread(Bubblewrap, settings, scratch, programs, private)
    trial = Command(["true"], {}, NetworkPolicy([]), settings.jobs_tmp_size, [Mount(empty, "/cache", "overlay")])
    try:
        async with sandbox.run(trial, lambda _: None) as (child, _):
            await child.stdout.read()
        if child.exit_code == 0:
            return sandbox
        cause = f"The sandbox does not work: {error_tail(child)}"
    except Failure as failure:
        cause = str(failure)
    needs = "It needs Linux 5.11 or later, with user namespaces allowed and nftables' tproxy module"
    raise Refusal(NO_SANDBOX, f"{cause.rstrip('.')}. {needs}.")
