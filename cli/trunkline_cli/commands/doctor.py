"""`trunkline doctor`: for the operator, with the services' own settings."""

from typing import TYPE_CHECKING

import typer

from ..output import Format, FormatOption, emit

if TYPE_CHECKING:
    from ..doctor import Finding


def doctor(output: FormatOption = Format.table) -> None:
    """Check the database, topics, keys, clocks and services, and say what to fix. Exits with 1 if a check fails."""
    import asyncio
    import logging

    for name in ("aiokafka", "trunkline_common"):  # the findings say what these would log
        logging.getLogger(name).addHandler(logging.NullHandler())
    findings = asyncio.run(_examine())
    rows = [(finding.check, finding.status, f"{finding.detail} {finding.fix}") for finding in findings]
    emit(output, [finding._asdict() for finding in findings], ("check", "status", "detail"), rows)
    if any(finding.status == "FAIL" for finding in findings):
        raise typer.Exit(1)


async def _examine() -> "list[Finding]":
    import os

    from trunkline_auth.settings import AuthSettings
    from trunkline_common.base.settings import KafkaSettings, Settings

    from ..doctor import bus, store

    settings, kafka = Settings.load(), KafkaSettings.load()
    has_auth_keys = os.environ.get("TRUNKLINE_AUTH_KEYS") or os.environ.get("TRUNKLINE_AUTH_KEYS_FILE")
    auth_keys = AuthSettings.load().auth_keys if has_auth_keys else None
    checks = (store.examine(settings, auth_keys), bus.examine(kafka, settings.bus_keys))
    return [finding for check in checks async for finding in check]


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Run the platform")(doctor)
