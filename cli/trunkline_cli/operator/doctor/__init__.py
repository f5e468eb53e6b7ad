"""The checks of `trunkline doctor`. They only read."""

import os

from trunkline_auth.settings import AuthSettings
from trunkline_common.base.settings import KafkaSettings, Settings

from . import bus, store
from .finding import Finding


async def examine() -> list[Finding]:
    settings, kafka = Settings.load(), KafkaSettings.load()
    has_auth_keys = os.environ.get("TRUNKLINE_AUTH_KEYS") or os.environ.get("TRUNKLINE_AUTH_KEYS_FILE")
    auth_keys = AuthSettings.load().auth_keys if has_auth_keys else None
    checks = (store.examine(settings, auth_keys), bus.examine(kafka, settings.bus_keys))
    return [finding for check in checks async for finding in check]
