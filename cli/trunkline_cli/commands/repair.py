"""`trunkline repair`: for the operator, straight to the store, since an unreadable row may keep everyone out."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import CommandError

if TYPE_CHECKING:
    from trunkline_common.base.settings import StoreSettings
    from trunkline_common.store.catalog import Catalog


def repair(
    row: Annotated[str | None, typer.Argument(help="As listed, such as `group acme/Contractors`.")] = None,
    spec: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Replace the row's spec with this JSON file.")
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the row, and so lift what it restricts.")] = False,
    data_dir: Annotated[
        Path | None, typer.Option(help="That of a `trunkline up`. Default: the database of TRUNKLINE_DATABASE_URL.")
    ] = None,
) -> None:
    """List the stored rows that this version cannot read (exit 1 if any). Given one, print, replace or delete it."""
    import asyncio
    import json
    import logging

    from ..operator_store import store_settings

    if (spec and delete) or ((spec or delete) and row is None):
        raise CommandError("name one row, with either --spec or --delete")
    try:
        document = json.loads(spec.read_bytes()) if spec else None
    except ValueError as error:
        raise CommandError(f"{spec} is not JSON: {error}") from None
    if spec and not isinstance(document, dict):
        raise CommandError(f"{spec} must hold a JSON object")
    logging.getLogger("trunkline_common").addHandler(logging.NullHandler())  # the list says what it would log
    asyncio.run(_repair(store_settings(data_dir), row, document, delete))


async def _repair(settings: "StoreSettings", row: str | None, document: dict[str, Any] | None, delete: bool) -> None:
    from ..operator_store import open_catalog
    from ..repairing import CannotRepair, delete_row, replace_row, row_named

    keys = settings.require_store_keys()
    async with open_catalog(settings) as catalog:
        try:
            if row is None:
                _list(catalog)
            elif delete:
                await delete_row(catalog, row)
                print(f"Deleted {row}.")
            elif document is not None:
                await replace_row(catalog, keys, row, document)
                print(f"Repaired {row}.")
            else:
                print(row_named(catalog, row).stored.decode(errors="replace"))
        except CannotRepair as error:
            raise CommandError(str(error)) from None


def _list(catalog: "Catalog") -> None:
    if not catalog.unreadable:
        print("Every stored row can be read.")
        return
    for row in sorted(catalog.unreadable, key=lambda row: row.ref):
        print(f"{row.ref}: {row.cause}")
    print("\nGo back to the version that wrote them, add the missing store key, or repair each:")
    print("`trunkline repair ROW` prints its spec, `--spec FILE` replaces that, and `--delete` deletes the row.")
    raise typer.Exit(1)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Run the platform")(repair)
