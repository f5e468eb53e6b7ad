"""Reading a manifest, and telling what applying it did."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .main import CommandError
from .output import printable

if TYPE_CHECKING:
    from trunkline_control.difference import Difference

FileOption = Annotated[Path | None, typer.Option("--file", "-f", help="A manifest to apply; - is standard input.")]
_SIGNS = {"create": ("+", "green"), "update": ("~", "yellow"), "delete": ("-", "red")}


def read_text(path: Path) -> str:
    from trunkline_common.units import format_size
    from trunkline_control.manifest.document import MAX_SIZE

    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            content = file.read(MAX_SIZE + 1)
        if len(content) > MAX_SIZE:
            raise CommandError(f"{path} is larger than {format_size(MAX_SIZE)}, the limit for a manifest")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise CommandError(f"{path}: line {line}: not UTF-8 text; save the file as UTF-8") from None


@contextmanager
def faults_in(path: Path | str) -> Iterator[None]:
    from trunkline_common.errors import Failure
    from trunkline_common.keys import BrokenSeal

    try:
        yield
    except Failure as failure:
        raise CommandError("\n".join(f"{path}: {printable(line)}" for line in str(failure).splitlines())) from None
    except BrokenSeal:
        raise CommandError("TRUNKLINE_STORE_KEYS lacks the key that sealed the stored secrets") from None


def summary(changes: "list[Difference]", dry_run: bool = False) -> str:
    counts: Counter[str] = Counter(change.action for change in changes)
    parts = [f"{counts[action]} {f'to {action}' if dry_run else f'{action}d'}" for action in _SIGNS if counts[action]]
    return (", ".join(parts) or "No changes") + (". Nothing was applied." if dry_run and changes else ".")


def print_changes(changes: "list[Difference]", dry_run: bool = False) -> None:
    for change in changes:
        sign, color = _SIGNS[change.action]
        typer.secho(f"{sign} {change.ref}", fg=color)
        for field in change.fields if dry_run or change.action == "update" else ():
            values = (field.before, field.after) if change.action == "update" else (field.after,)
            texts = ("(not set)" if value is None else json.dumps(value, ensure_ascii=False) for value in values)
            print(printable(f"    {field.path}: {' -> '.join(texts)}"))
    print(summary(changes, dry_run))
