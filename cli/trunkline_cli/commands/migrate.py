"""`trunkline migrate`: the schema, the topics and a first manifest, straight to the store."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import CommandError
from ..manifest_file import FileOption, print_changes, read_manifests, reporting_faults

if TYPE_CHECKING:
    from trunkline_common.base.settings import KafkaSettings, StoreSettings


def migrate(
    files: FileOption = None,
    no_topics: Annotated[bool, typer.Option("--no-topics", help="Leave Kafka alone.")] = False,
) -> None:
    """Prepare the database and Kafka for this version. Safe to repeat."""
    import asyncio

    from trunkline_common.base.settings import KafkaSettings, StoreSettings

    settings = StoreSettings.load()
    kafka = None if no_topics else KafkaSettings.load()
    asyncio.run(_prepare_store(settings, read_manifests(files or ())))
    if kafka:
        asyncio.run(_prepare_topics(kafka))


async def _prepare_store(settings: "StoreSettings", manifests: dict[str, str]) -> None:
    from trunkline_common.store.catalog import Catalog
    from trunkline_common.store.database import UNAVAILABLE, Store
    from trunkline_control.bootstrap import apply_manifest
    from trunkline_control.sealing import Sealer

    store = Store(settings.database_url.get_secret_value())
    try:
        await store.migrate()
        print("The database schema is up to date.")
        with reporting_faults():
            if (keys := settings.store_keys) and not await Sealer(store, Catalog(store, keys), keys).seal_if_alone():
                print("Stored queries and arguments will be encrypted once no replica of the earlier release runs.")
            if manifests:
                print_changes(await apply_manifest(store, settings.require_store_keys(), manifests, os.environ))
    except UNAVAILABLE as error:
        cause = getattr(error, "orig", error)
        raise CommandError(f"the database of TRUNKLINE_DATABASE_URL: {str(cause) or type(cause).__name__}") from None
    finally:
        await store.close()


async def _prepare_topics(settings: "KafkaSettings") -> None:
    from aiokafka.errors import KafkaError

    from trunkline_common.bus.admin import prepare_topics

    try:
        report = await prepare_topics(settings)
    except (KafkaError, OSError) as error:
        raise CommandError(f"cannot prepare the topics (--no-topics skips them): {error}") from None
    print(*report, sep="\n")


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Run the platform")(migrate)
