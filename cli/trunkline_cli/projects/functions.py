"""The entry points of the functions that a project lists in `[tool.trunkline.functions]`."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import uv

import trunkline_jobs
from trunkline_common.model.packages.entry_points import FUNCTION

from ..errors import CommandError

_TIMEOUT_SECONDS = 600
# Trunkline's folder goes last on sys.path, so that it shadows none of the project's dependencies.
_SCRIPT = "import sys; sys.path.append(sys.argv.pop(1)); from trunkline_jobs.functions.schemas import main; main()"


def entry_points(project: Path, functions: Any, has_dependencies: bool) -> list[dict[str, Any]]:
    """The project's modules are imported for their type hints, with its dependencies in a throwaway environment."""
    if not isinstance(functions, dict):
        raise CommandError('pyproject.toml: tool.trunkline.functions must be a table, such as add = "main.py:add"')
    for name, target in functions.items():
        if not (isinstance(target, str) and re.fullmatch(FUNCTION, target)):
            raise CommandError(f'pyproject.toml: the function {name} must be given as "FILE.py:NAME"')
    python = [sys.executable]
    needs = [f"--with-requirements={file.name}" for file in project.glob("requirements.txt")]
    if has_dependencies or needs:
        python = [uv.find_uv_bin(), "run", "-q", "--isolated", "--no-dev", "--with=pydantic", *needs, "python"]
    with tempfile.TemporaryDirectory() as scratch:
        answer, ours = Path(scratch, "entries.json"), Path(trunkline_jobs.__file__).parent.parent
        command = [*python, "-B", "-P", "-c", _SCRIPT, str(ours), str(answer), *functions.values()]
        try:
            done = subprocess.run(command, cwd=project, input=b"", capture_output=True, timeout=_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise CommandError(f"importing the project's functions took over {_TIMEOUT_SECONDS} s") from None
        if done.returncode or not answer.exists():
            why = done.stderr.decode(errors="replace").strip()[-1000:] or "a module exits when it is imported"
            raise CommandError(f"cannot read the functions' type hints: {why}")
        found = json.loads(answer.read_text())
    return [{"filePath": name, "type": "function", **entry} for name, entry in zip(functions, found, strict=True)]
