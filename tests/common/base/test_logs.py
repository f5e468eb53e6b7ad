import logging
import subprocess
import sys
from pathlib import Path

from trunkline_common.base.logs import QuietRetries


def test_only_kafkas_repeats_are_held_back_and_only_for_ten_seconds():
    quiet = QuietRetries()

    def shown(name, lineno, second):
        return quiet.filter(logging.makeLogRecord({"name": name, "lineno": lineno, "created": 1000 + second}))

    assert [shown("aiokafka.producer", 1, second) for second in (0, 1, 9, 10, 11)] == [True, False, False, True, False]
    assert shown("aiokafka.producer", 2, 11)
    assert all(shown("trunkline_gateway", 1, 11) for _ in range(2))


def test_the_log_level_applies_to_every_package_of_ours():
    root = Path(__file__).parents[3]
    packages = [path.name for parent in ("libs/*", "services/*", "cli") for path in root.glob(f"{parent}/trunkline_*")]
    script = (
        "import logging, sys; from trunkline_common.base import logs; logs.configure('DEBUG');"
        "[logging.getLogger(name).debug('shown') for name in sys.argv[1:]]"
    )
    logged = subprocess.run(
        [sys.executable, "-c", script, *packages], capture_output=True, text=True, check=True
    ).stderr
    assert "trunkline_policy" in packages
    assert [name for name in packages if f'"{name}"' not in logged] == []
