"""The console's settings."""

from pydantic import Field

from trunkline_common.base.settings import EnvSettings


class ConsoleSettings(EnvSettings):
    trace_url: str | None = Field(
        None,
        pattern=r"^https?://.*\{traceId\}",
        description="Where the audit page links a trace, such as `https://jaeger.example.com/trace/{traceId}`.",
    )
