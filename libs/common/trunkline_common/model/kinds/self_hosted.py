"""Self-hosted servers, which register themselves when a runtime connects."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from ...protocol import tunnels
from ..resource import Model
from .servers import Server, ServerSpec


class RegisteredTool(Model):
    name: str = Field(max_length=256, description="The tool's name.")
    description: str = Field("", description="What the server says of it.")
    input_schema: dict[str, Any] | None = Field(None, description="Its arguments, as JSON Schema.")


class SelfHostedServer(ServerSpec):
    declarable: ClassVar[bool] = False

    type: Literal["self-hosted"]
    tools: list[RegisteredTool] = Field([], description="As the latest runtime listed them when it started.")

    @property
    def executor(self) -> str:
        return "relay"

    def requires(self, server: Server, session: str | None) -> str | None:
        return tunnels.tunnel_key(session) if session else tunnels.runtimes_of(server.uid)
