"""An echo tool of a remote server, with a token checked on each call."""

import uvloop

from .. import subjects
from ..measure import compare, warm_up
from ..run import Bench

UP, KAFKA, FASTMCP = "trunkline up", "Trunkline on Kafka", f"FastMCP {subjects.FASTMCP}"


def run(bench: Bench) -> None:
    with subjects.direct(bench) as upstream:
        server = {"type": "remote", "url": upstream.target.url}
        if not bench.quick:
            with subjects.cluster(bench, server) as cold:  # a JVM needs this long under load to finish compiling
                uvloop.run(warm_up(cold.target, 30))
        figures = compare(
            bench,
            "Through",
            {
                "nothing (direct)": lambda: subjects.direct(bench),
                FASTMCP: lambda: subjects.fastmcp(bench, upstream.target.url),
                UP: lambda: subjects.up(server),
                KAFKA: lambda: subjects.cluster(bench, server),
            },
        )
    for name, times in {UP: 4, KAFKA: 2}.items():
        bench.target(
            f"calls/s of {name}, in times FastMCP's", figures[name].rate / figures[FASTMCP].rate, at_least=times
        )
