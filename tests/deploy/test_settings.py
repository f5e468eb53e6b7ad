"""A missing or malformed setting stops a service at its start, by name."""

import subprocess

import pytest

from testbed.ports import free_port
from testbed.process import clean_environment
from testbed.replica import TRUNKLINE

KEY = "k" * 32
SASL = {"KAFKA_SECURITY_PROTOCOL": "SASL_SSL", "KAFKA_USERNAME": "user", "KAFKA_PASSWORD": "hunter2"}


@pytest.mark.parametrize(
    ("service", "changes", "named"),
    [
        ("gateway", {"PUBLIC_URL": "", "BUS_KEYS": "hunter2"}, "PUBLIC_URL BUS_KEYS"),
        ("gateway", {"BUS_KEYS_FILE": "absent"}, "BUS_KEYS_FILE"),
        ("gateway", {"DATABASE_URL": "postgresql://user:hunter2@127.0.0.1:port/x"}, "DATABASE_URL"),
        ("gateway", {"CALL_TIMEOUT": "soon", "MAX_MESSAGE": "large"}, "CALL_TIMEOUT MAX_MESSAGE"),
        ("proxy", {"EGRESS_ALLOW": "10.0.0.0/33"}, "EGRESS_ALLOW"),
        ("proxy", {"STORE_KEYS": ""}, "STORE_KEYS"),
        ("proxy", {"ASSETS_DIR": "absent"}, "ASSETS_DIR"),
        ("auth", {}, "AUTH_KEYS"),
        ("jobs", {}, "JOBS_BACKEND"),
        ("jobs", {"JOBS_BACKEND": "kubernetes", "KUBERNETES_POD": "{"}, "KUBERNETES_URL KUBERNETES_POD"),
        ("dispatcher", {"KAFKA_BOOTSTRAP": "PLAINTEXT://127.0.0.1:1"}, "KAFKA_BOOTSTRAP"),
        ("dispatcher", SASL | {"KAFKA_PASSWORD": ""}, "KAFKA_PASSWORD"),
        ("dispatcher", SASL | {"KAFKA_SECURITY_PROTOCOL": ""}, "KAFKA_SECURITY_PROTOCOL"),
        ("dispatcher", SASL | {"KAFKA_CA_FILE": __file__}, "KAFKA_CA_FILE"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_setting_is_named(service, changes, named, tmp_path):
    nowhere = f"127.0.0.1:{free_port()}"
    good = {
        "PUBLIC_URL": f"http://{nowhere}",
        "DATABASE_URL": f"postgresql://{nowhere}/x",
        "KAFKA_BOOTSTRAP": nowhere,
        "BUS_KEYS": KEY,
        "STORE_KEYS": KEY,
    }
    env = clean_environment() | {f"TRUNKLINE_{name}": value for name, value in (good | changes).items()}
    command = [*TRUNKLINE, "serve", service, "--port", "0"]
    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=40, check=False)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert all(f"TRUNKLINE_{name}:" in done.stderr for name in named.split()), done.stderr
    assert "hunter2" not in done.stdout + done.stderr
