"""What starting the command line loads. Imports are most of its start-up time."""

import subprocess
import sys

import pytest

from trunkline_cli.services import ServiceName

SERVICES = {f"trunkline_{name}" for name in ServiceName}


def packages_loaded_by(code):
    script = f"import sys; {code}; print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    return {module.partition(".")[0] for module in printed.split()}


def test_listing_the_commands_loads_no_service_and_no_heavy_library():
    loaded = packages_loaded_by("from trunkline_cli.main import build_app; build_app()")
    assert "typer" in loaded
    assert not loaded & {*SERVICES, "aiohttp", "aiokafka", "httpx", "pydantic", "sqlalchemy"}


@pytest.mark.parametrize("name", ServiceName)
def test_a_service_loads_no_other(name):
    loaded = packages_loaded_by(f"from trunkline_cli.services import *; load_service(ServiceName.{name})")
    assert loaded & SERVICES == {f"trunkline_{name}"}
