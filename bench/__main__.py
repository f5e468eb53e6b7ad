"""`python -m bench [SECTION...] [--quick]`"""

import argparse
import importlib
import os
import pkgutil
import platform
import resource
import sys

from testbed.cache import Missing

from . import sections
from .run import Bench


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(sections.__path__)]
    parser = argparse.ArgumentParser(prog="python -m bench", description="Measure Trunkline on this machine.")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(names)}; default: all")
    parser.add_argument("--quick", action="store_true", help="one short round: shows that it runs, not how fast")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(names):
        parser.error(f"no section named {', '.join(sorted(unknown))}; choose from {', '.join(names)}")

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 2**16), most_files))  # for 10,000 streams
    print(f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}")
    with Bench(quick=arguments.quick) as bench:
        for name in arguments.sections or names:
            section = importlib.import_module(f"{sections.__name__}.{name}")
            print(f"\n## {name}: {(section.__doc__ or '').splitlines()[0]}", flush=True)
            try:
                section.run(bench)
            except Missing as missing:
                bench.missed.append(f"{name} did not run")
                print(f"Not run: {missing}")
    if bench.missed and not arguments.quick:
        sys.exit("\nMissed: " + "; ".join(bench.missed))


if __name__ == "__main__":
    main()
