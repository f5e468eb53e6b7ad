"""The gateway's own settings."""

from pydantic import Field

from trunkline_common.base.settings import EnvSettings


class GatewaySettings(EnvSettings):
    max_caller_calls: int = Field(1000, ge=1, description="Calls in flight for one caller on one gateway.")
    max_caller_streams: int = Field(10_000, ge=1, description="GET and listen streams of one caller on one gateway.")
    max_requests: int = Field(50_000, ge=1, description="Calls and streams of all callers on one gateway.")
