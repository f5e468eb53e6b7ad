"""`trunkline robot`, for tests."""

import contextlib
import secrets

import yaml

from testbed.process import Process
from testbed.replica import TRUNKLINE


@contextlib.contextmanager
def robot(file, env):
    """It is connected for each process of the file."""
    expected = len(yaml.safe_load(file.read_text())["processes"])
    log = file.with_name(f"robot-{secrets.token_hex(4)}.log")
    with Process([*TRUNKLINE, "robot", "-f", file], log, env) as process:
        process.wait_for(lambda: process.log.count("Taking the jobs of") >= expected)
        yield process
