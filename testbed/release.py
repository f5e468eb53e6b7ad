"""The last release, built from this repository's history, for tests of upgrades."""

import sys
from pathlib import Path

from .cache import cached, download, program

COMMIT = "ddad416"
_REPOSITORY = Path(__file__).parents[1]


def released() -> tuple[str, ...]:
    """The release's `trunkline` command, with the libraries that it pinned. For `Deployment.using`."""
    folder = cached(f"release-{COMMIT}-{sys.implementation.cache_tag}", _install)
    return (str(folder / "env/bin/python"), "-m", "trunkline_cli")


def _install(folder: Path) -> None:
    git = program("git", "install it, to have the last release taken from this repository's history")
    archive, source, env = folder / "source.tar", folder / "source", folder / "env"
    source.mkdir()
    what = f"the release {COMMIT} (a shallow clone lacks it: git fetch --unshallow)"
    download(what, git, "-C", _REPOSITORY, "archive", "--output", archive, COMMIT)
    download(what, "tar", "-xf", archive, "-C", source)
    uv = (sys.executable, "-m", "uv")
    download("an environment for the release", *uv, "venv", "--python", sys.executable, env)
    install = (*uv, "pip", "install", "--compile-bytecode", "--python", env / "bin/python")
    download("the release's libraries", *install, "--requirement", source / "requirements.txt", source)
