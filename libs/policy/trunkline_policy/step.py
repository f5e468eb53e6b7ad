"""What a step of the pipeline is given, and what it may do."""

from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple

from trunkline_common.base.errors import Failure
from trunkline_common.model.kinds.rules import SubjectKind
from trunkline_common.model.kinds.servers import Server
from trunkline_common.protocol.audit import Decision
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.endpoint import Endpoint, Handling, Request, Stream
from trunkline_common.protocol.tool_lists import Tool
from trunkline_common.service.node import Node
from trunkline_common.store.catalog import Catalog

CALL_TOOL = "tools/call"


class Stage(Enum):
    """A point on a call's path where steps run."""

    GATEWAY = auto()
    """Before the body is read, so only the server and the caller are known. A pass holds until the catalog changes."""
    INTERNAL_CLIENT = auto()
    """In place of the gateway, when a batch, a virtual or platform server or the console calls for a caller."""
    DISPATCHER = auto()
    """Every call passes here once, with its method and name but not its body."""
    EXECUTOR = auto()
    """The only stage that has the body and the reply. Running calls are checked again when the catalog changes."""


class Attempt(NamedTuple):
    """Who wants to do what, by names alone."""

    server: Server
    caller: Caller
    """Its `principal` begins with `user:`, `app:` or `job:`. Judge a job by its `starter` too."""
    method: str | None = None
    name: str | None = None
    """The tool, prompt or resource. None if the message has no name, or one that is not a string."""
    arguments: bytes = b"{}"
    """Only for `explain`: what `can-i` was given, as JSON."""
    annotations: dict[str, Any] | None = None
    """Only for `explain`: the tool's, if it is known."""
    decisions: list[Decision] | None = None

    def record(self, *decisions: Decision) -> None:
        """Add to a real call's audit event and span. `handle` adds to `request.decisions` instead."""
        if self.decisions is not None:
            self.decisions.extend(decisions)


class Verdict(NamedTuple):
    passed: bool
    text: str
    arguments: bytes | None = None
    """What later steps are asked about, if this one would rewrite the arguments."""


class Step:
    """One kind of decision. A subclass sets `name` and `stages`, and overrides what it needs."""

    name: ClassVar[str]
    """What `trunkline can-i` calls it."""
    stages: ClassVar[tuple[Stage, ...]]
    hides_tools: ClassVar[bool] = False
    """Whether `tools/list` leaves out the tools that this step would refuse."""
    outermost: ClassVar[bool] = False
    """Whether `handle` sees replies last, after lists are filtered. It also gets each open-ended stream that it does
    not apply to, since that may change while the stream lasts."""
    when_unused: ClassVar[str | None] = None
    """What `can-i` says of a server that the step does not apply to. By default, nothing."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def applies_to(self, server: Server) -> bool:
        """If not, the pipeline calls nothing else of this step for it. The answer holds until the catalog changes."""
        return True

    def check(self, attempt: Attempt) -> None:
        """Raise a `Refusal` to stop the call. Change nothing here: lists and `can-i` ask too."""

    async def explain(self, attempt: Attempt) -> Verdict | None:
        """This step's line in `can-i`. By default there is one only for a refusal."""
        try:
            self.check(attempt)
        except Failure as failure:
            return Verdict(False, str(failure))
        return None

    def charge(self, attempt: Attempt) -> None:
        """In the dispatcher: count a call that has passed every check and has an executor, or refuse it."""

    def handle(self, server: Server, request: Request, stream: Stream, inner: Endpoint) -> Handling:
        """In the executor: refuse, `Hold` or change the request, or change the reply that `inner` gives."""
        return inner.handle(request, stream)

    async def visible_tools(self, server: Server, caller: Caller, tools: list[Tool]) -> list[Tool]:
        """With `hides_tools`: the tools of one page that the caller may see."""
        return [tool for tool in tools if self._allows(Attempt(server, caller, CALL_TOOL, tool.name))]

    def list_version(self, server: Server, kind: SubjectKind) -> object:
        """With `hides_tools`: the settings that decide what is visible. Listening clients are told when they change."""
        return None

    async def start(self, node: Node) -> None:
        """Begin any background work. Called in the dispatcher and the executor, if they are among `stages`."""

    async def stop(self) -> None:
        """Save what must outlast the process."""

    def _allows(self, attempt: Attempt) -> bool:
        try:
            self.check(attempt)
        except Failure:
            return False
        return True
