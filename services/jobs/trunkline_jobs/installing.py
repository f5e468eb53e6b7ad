"""How a package's dependencies are installed, wherever its job runs. It needs only the standard library."""

from pathlib import Path

QUIET = {
    "npm_config_yes": "true",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
    "npm_config_update_notifier": "false",
    "npm_config_logs_max": "0",  # they would show one job's arguments to the next
    "UV_LINK_MODE": "copy",
    "UV_COMPILE_BYTECODE": "1",
    "UV_NO_PROGRESS": "1",
    "PYTHONUNBUFFERED": "1",
    "LANG": "C.UTF-8",
}


def install_steps(app: Path, venv: str) -> list[list[str]]:
    create = ["uv", "venv", "--no-project", "--allow-existing", venv]
    steps = [["uv", "sync", "--no-dev"] if (app / "pyproject.toml").is_file() else create]
    if (app / "requirements.txt").is_file() and not (app / "uv.lock").is_file():
        steps.append(["uv", "pip", "install", "-r", "requirements.txt"])
    return steps
