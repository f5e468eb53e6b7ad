"""A job's user, privileges and limits."""

import os
import resource

from ..settings import JobsSettings

ENV_FILE = "/run/job/env"
_NICENESS = 5
_MAX_OPEN_FILES = 4096


def job_owner(settings: JobsSettings) -> int | None:
    """The user that jobs run as, if that is not the service's."""
    return settings.jobs_uid if os.geteuid() == 0 else None


def user_files(owner: int | None) -> dict[str, str]:
    uid, gid = owner or os.geteuid(), owner or os.getegid()
    return {"/etc/passwd": f"job:x:{uid}:{gid}:job:/tmp:/bin/sh\n", "/etc/group": f"job:x:{gid}:\n"}


def outer_namespaces(owner: int | None) -> list[str]:
    """The command that makes the namespaces which are set up before bubblewrap starts."""
    return ["unshare", *([] if owner else ["--user", "--map-root-user"]), "--mount", "--net", "--ipc"]


def setup_script(settings: JobsSettings) -> str:
    """For a shell in those namespaces. Older kernels let only root limit System V shared memory."""
    pages = settings.jobs_tmp_size // os.sysconf("SC_PAGE_SIZE")
    return f"echo 1000 >/proc/self/oom_score_adj\necho {pages} 2>/dev/null >/proc/sys/kernel/shmall || true"


def options(owner: int | None) -> list[str]:
    """For bubblewrap."""
    common = ["--die-with-parent", "--unshare-pid", "--unshare-uts", "--unshare-cgroup-try", "--cap-drop", "ALL"]
    if owner is None:
        return [*common, "--unshare-user", "--uid", str(os.geteuid()), "--gid", str(os.getegid())]
    return [*common, "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]


def entry(owner: int | None, settings: JobsSettings, space: int) -> list[str]:
    """The commands that run inside bubblewrap, each starting the next, and last the job's own."""
    leave_root = ["setpriv", f"--reuid={owner}", f"--regid={owner}", "--clear-groups", "--inh-caps=-all"]
    limits = {
        "data": settings.jobs_memory,
        "nproc": settings.jobs_processes,
        "nofile": min(_MAX_OPEN_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1]),
        "fsize": space,
        "core": 0,
    }
    return [
        *(leave_root if owner else []),
        # In a user namespace of its own, the process limit counts this job alone.
        *("unshare", "--map-current-user", "--keep-caps"),
        # In a nested user namespace, the job could mount a tmpfs of any size.
        *("sh", "-c", 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"', "job"),
        *("setpriv", "--inh-caps=-all", "--ambient-caps=-all"),
        *("prlimit", *(f"--{name}={value}" for name, value in limits.items())),
        *("nice", f"-n{_NICENESS}"),
        # A job's variables are set last. Any earlier, `LD_PRELOAD` would run its code before the limits apply.
        *("sh", "-c", f'. {ENV_FILE} && exec "$@"', "job"),
    ]
