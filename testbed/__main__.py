"""`python -m testbed COMMAND...` runs a command beside one Kafka and one PostgreSQL, which all its tests then share."""

import contextlib
import os
import signal
import subprocess
import sys

from .cache import Missing
from .kafka import kafka_bootstrap
from .postgres import postgres_url

if len(sys.argv) < 2:
    sys.exit(__doc__)
signal.signal(signal.SIGTERM, signal.default_int_handler)
with contextlib.ExitStack() as stack:
    for variable, start in {"TRUNKLINE_TEST_KAFKA": kafka_bootstrap, "TRUNKLINE_TEST_POSTGRES": postgres_url}.items():
        with contextlib.suppress(Missing):  # the tests that need it say what to install
            os.environ[variable] = stack.enter_context(start())
    child = subprocess.Popen(sys.argv[1:])
    while child.returncode is None:
        try:
            child.wait()
        except KeyboardInterrupt:  # the command must get to end its own processes
            if not sys.stdin.isatty():  # a terminal has told it already
                child.send_signal(signal.SIGINT)
sys.exit(child.returncode)
