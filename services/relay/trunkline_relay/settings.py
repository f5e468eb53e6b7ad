"""The relay service's own settings."""

from pydantic import Field

from trunkline_common.base.settings import EnvSettings
from trunkline_common.base.units import Seconds


class RelaySettings(EnvSettings):
    relay_max_tunnels: int = Field(10_000, ge=1, description="Tunnels that one relay instance takes.")
    relay_reconnect_grace: Seconds = Field(
        30.0, description="How long a session waits for its lost runtime, if the server has others, before it ends."
    )
