"""`python -m drill [--seed N] [--short]`"""

import argparse
import sys

from testbed.cache import Missing

from .plan import FULL, SHORT, rehearse
from .verdict import judge


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m drill", description="Break a cluster under load, and judge it.")
    parser.add_argument("--seed", type=int, default=1, help="decides the order, the victims and the calls")
    parser.add_argument("--short", action="store_true", help="the form that the tests run")
    arguments = parser.parse_args()
    plan = SHORT if arguments.short else FULL
    try:
        verdict = judge(rehearse(plan, arguments.seed), plan.recovery_limit)
    except Missing as missing:
        sys.exit(str(missing))
    print(f"Seed {arguments.seed}\n\n{verdict.report}")
    if verdict.broken:
        sys.exit("\nBROKEN\n" + "\n".join(verdict.broken))


if __name__ == "__main__":
    main()
