"""What a platform server needs from each kind of thing that it can offer as a tool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trunkline_common.model.kinds.platform import PlatformServer
from trunkline_common.model.resource import Resource, Scope
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.endpoint import Request, Stream
from trunkline_common.protocol.message import Message
from trunkline_common.protocol.results import Result
from trunkline_runtime import rpc


@dataclass(frozen=True)
class ToolDefinition:
    """What a tool shows of its target. Both schemas are self-contained JSON Schema 2020-12, of type `object`."""

    description: str
    input_schema: Mapping[str, Any]
    output_schema: Mapping[str, Any] | None = None
    """Clients enforce it, so output that does not match is returned as a tool error."""
    title: str | None = None
    annotations: Mapping[str, Any] = field(default_factory=dict)
    """Such as `readOnlyHint`."""
    long_running: bool = False
    """Whether a call may end with a handle in place of the output."""
    parses_formats: bool = False
    """Whether dates, times and UUIDs among the arguments must be well formed. An API checks them itself."""


@dataclass(frozen=True)
class Invocation:
    """One call. The caller has the target's permissions in `folder`, and the arguments fit its input schema."""

    server: Resource[PlatformServer]
    folder: Scope
    name: str
    """The target, as the manifest names it."""
    arguments: dict[str, Any]
    caller: Caller
    request: Request
    message: Message
    """Modern, whatever the client's era. A repeated call has `requestState` and `inputResponses` in its params."""
    stream: Stream

    async def progress(self, done: float, total: float | None = None, text: str | None = None) -> None:
        """Tell the client, if it asked. `done` must rise."""
        if token := self.message.meta.get("progressToken"):
            params = {"progressToken": token, "progress": done, "total": total, "message": text}
            given = {key: value for key, value in params.items() if value is not None}
            await self.stream.send(Message.build(method=rpc.PROGRESS, params=given))


class ToolTarget:
    """`describe` and `members` are asked for each tool at every request, so they cache what is slow."""

    permissions: Sequence[str]
    """What a caller needs in the target's folder. The first is enough to see the tool listed."""

    async def describe(self, folder: Scope, name: str) -> ToolDefinition | None:
        """None, or a `Failure` that says why, if there is no such target now."""
        raise NotImplementedError

    async def members(self, folder: Scope, name: str) -> Sequence[str]:
        """The last parts of the names that `NAME.*` stands for: a connector's operation ids."""
        return ()

    async def call(self, invocation: Invocation) -> Result:
        """Raises `Failure` unless the caller's model could correct the call. Cancelling the task cancels the call."""
        raise NotImplementedError
