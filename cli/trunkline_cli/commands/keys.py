"""`trunkline keys rotate`: for the operator, straight to the store, since the keys serve every organization."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import CommandError

if TYPE_CHECKING:
    from trunkline_common.base.keys import Keyring
    from trunkline_common.base.settings import StoreSettings

keys = typer.Typer(no_args_is_help=True, help="The platform's keys.")


@keys.command()
def rotate(
    data_dir: Annotated[
        Path | None, typer.Option(help="That of a `trunkline up`. Default: the database of TRUNKLINE_DATABASE_URL.")
    ] = None,
    revoke_old: Annotated[bool, typer.Option("--revoke-old", help="Refuse all that earlier keys signed.")] = False,
) -> None:
    """Sign tokens with a new key, and seal stored secrets with the first of TRUNKLINE_STORE_KEYS."""
    import asyncio

    from trunkline_auth.settings import AuthSettings

    from ..data_folder import stored_keys
    from ..operator_store import store_settings

    store = store_settings(data_dir)
    auth = AuthSettings.load(auth_keys=stored_keys(data_dir)["auth_keys"]) if data_dir else AuthSettings.load()
    asyncio.run(_rotate(store, auth.auth_keys, revoke_old))


async def _rotate(settings: "StoreSettings", auth_keys: "Keyring", revoke_old: bool) -> None:
    from trunkline_auth import signing
    from trunkline_common.base.keys import BrokenSeal
    from trunkline_common.model.unreadable import UnreadableRow

    from ..operator_store import open_catalog
    from ..resealing import reseal

    store_keys = settings.store_keys
    async with open_catalog(settings) as catalog:
        for row in catalog.unreadable:  # left under an older key, its secrets would be lost with that key
            if store_keys and row.sealed and not store_keys.is_current(row.sealed):
                raise CommandError(f"{row}; nothing changed. See `trunkline repair`.")
        try:
            if store_keys and (count := await reseal(catalog, store_keys)):
                print(f"Sealed {count} stored secrets with the first store key.")
            key_id = await signing.rotate(catalog, auth_keys, revoke_old=revoke_old)
        except BrokenSeal:
            raise CommandError(
                "TRUNKLINE_STORE_KEYS lacks a key that sealed a stored secret; nothing changed"
            ) from None
        except UnreadableRow as refusal:
            raise CommandError(str(refusal)) from None
    print(f"Tokens are now signed with the key {key_id}. Earlier ones {'are refused' if revoke_old else 'stay valid'}.")


def register(app: typer.Typer) -> None:
    app.add_typer(keys, name="keys", rich_help_panel="Run the platform")
