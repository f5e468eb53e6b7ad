"""The example, by the steps that the manual gives, on Kafka."""

import shutil
import subprocess
import sys
from pathlib import Path

from testbed.ports import free_port
from testbed.process import Process, clean_environment
from tests.support.people import Person

from .robots import robot

EXAMPLE = Path(__file__).parents[3] / "examples/platform"
PRINTED = """\
review_claim {"approved": false, "objections": ["the limit for equipment is 1500"]}
close_month {"approved": 1, "total": 24.0}
enter_payment {"line": 1}
find_approver {"approver": "controller@example.com"}
get_employee {"status": 200, "body": {"email": "clerk@example.com", "manager": "e2"}}
"""


def test_the_official_client_calls_a_tool_of_each_kind(cluster, tmp_path):
    example, port = shutil.copytree(EXAMPLE, tmp_path / "example", ignore=lambda *_: ["ledger.txt"]), free_port()
    person = Person(cluster, "finance@example.com", declare=False)
    env = {"FINANCE_PASSWORD": person.password, "ACCOUNTS_URL": f"http://127.0.0.1:{port}"}
    cluster.cli("apply", "-f", "manifest.yaml", env=env, cwd=example)
    cluster.settle()
    token = person.login_token()
    env = cluster.cli_env() | {"TRUNKLINE_CLIENT_ID": "", "TRUNKLINE_CLIENT_SECRET": "", "TOKEN": token}
    env |= {"TRUNKLINE_ACCESS_TOKEN": token, "TRUNKLINE_FOLDER_PATH": "Finance"}
    for project in ("expenses", "ledger"):
        cluster.cli("publish", project, env=env, cwd=example)
    with (
        Process([sys.executable, example / "accounts.py", port], tmp_path / "accounts.log") as accounts,
        robot(example / "desktop/robot.yaml", env),
    ):
        accounts.wait_for(lambda: "Listening" in accounts.log)
        cluster.settle()
        command = [sys.executable, example / "client.py"]
        done = subprocess.run(command, env=clean_environment() | env, capture_output=True, text=True, timeout=180)
    assert done.stdout == PRINTED, done.stderr
    assert PRINTED in EXAMPLE.parents[1].joinpath("docs/platform.md").read_text()
