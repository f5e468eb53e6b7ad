"""What every section is given: the run's length, the shared servers, and a way to print figures."""

import contextlib
import functools
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from testbed.kafka import kafka_bootstrap
from testbed.postgres import postgres_url


def _cell(value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 100 else f"{value:.2f}"


def markdown_table(columns: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> str:
    header, *body = cells = [list(columns), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        f"| {' | '.join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])} |"
        for first, *rest in (header, ["-" * width for width in widths], *body)
    )


class Bench(contextlib.ExitStack):
    def __init__(self, quick: bool) -> None:
        super().__init__()
        self.quick = quick
        self.rounds = 1 if quick else 3
        self.seconds = 1.0 if quick else 6.0
        """The length of one measurement."""
        self.broker_warm = False
        self.missed: list[str] = []

    @functools.cached_property
    def folder(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="trunkline-bench-")))

    @functools.cached_property
    def kafka(self) -> str:
        return self.enter_context(kafka_bootstrap())

    @functools.cached_property
    def postgres(self) -> str:
        return self.enter_context(postgres_url())

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> None:
        print(f"\n{markdown_table(columns, rows)}\n", flush=True)

    def target(self, what: str, value: float, *, at_least: float | None = None, at_most: float | None = None) -> None:
        """Print a figure beside its bound. A miss makes a full run exit with status 1."""
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        bounds = {"at least": at_least, "at most": at_most}
        wanted = " and ".join(f"{word} {bound:g}" for word, bound in bounds.items() if bound is not None)
        print(f"{'met   ' if met else 'MISSED'} {what}: {_cell(value)} ({wanted})", flush=True)
        if not met:
            self.missed.append(what)
