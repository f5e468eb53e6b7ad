"""The order of checks. Real calls, `tools/list` and `trunkline can-i` all go by this one list.

A call meets the stages in turn, and at each stage the steps that name it, in the order of `STEPS`.
"""

from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from trunkline_common.base.errors import Failure
from trunkline_common.model.kinds.rules import SubjectKind
from trunkline_common.model.kinds.servers import Server
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.endpoint import Endpoint, Handling, Request, Response, Stream
from trunkline_common.protocol.paging import split_tools
from trunkline_common.protocol.tool_lists import LIST, result_of, tools_in, with_tools
from trunkline_common.service.node import Node
from trunkline_common.store.catalog import Catalog

from .step import Attempt, Stage, Step, Verdict
from .steps.approvals import Approvals
from .steps.conditions import Conditions
from .steps.disabled import Disabled
from .steps.guards import Guards
from .steps.listings import Listings
from .steps.param_headers import ParamHeaders
from .steps.pins import Pins
from .steps.quota import Quota
from .steps.readable import Readable
from .steps.role import Role
from .steps.rules import Rules
from .steps.tenant_url import TenantUrl

STEPS: tuple[type[Step], ...] = (
    Role,  # the caller has a role in the server's folder, and the token has the scope
    TenantUrl,  # for the tenant's one URL, which has no folder: it is turned on, and the caller is of its organization
    Readable,  # no stored row that may restrict the server is unreadable
    Disabled,  # the server is not disabled
    Rules,  # no rule of any level refuses the call by its names alone
    Quota,  # the caller has calls left
    Guards,  # nothing that the call carries, either way, is kept back by a guard
    Listings,  # the prompts and resources that come back are ones that the caller may use
    Pins,  # the tool, the prompt or the instructions are what was approved
    Conditions,  # the rules allow the whole message, as the server will get it
    Approvals,  # a second person has agreed, where a rule asks for that
    ParamHeaders,  # no header says anything that the arguments do not
)
_CACHED_SERVERS = 4096


class Pipeline:
    """The steps, as one stage runs them."""

    def __init__(self, catalog: Catalog, stage: Stage) -> None:
        steps = [step(catalog) for step in STEPS]
        self._of_every_stage = steps
        self._steps = [step for step in steps if stage in step.stages]
        self._checkers = [step for step in self._steps if type(step).check is not Step.check]
        self._chargers = [step for step in self._steps if type(step).charge is not Step.charge]
        handlers = [step for step in reversed(self._steps) if type(step).handle is not Step.handle]
        self._handlers = [step for step in handlers if not step.outermost]
        self._outermost = [step for step in handlers if step.outermost]
        self._filters = [step for step in reversed(steps) if step.hides_tools]  # a reply meets the last step first
        self._catalog, self._applying = catalog, lru_cache(_CACHED_SERVERS)(self._find_applying)

    def _find_applying(self, server: Server, _generation: int) -> set[Step]:
        return {step for step in self._steps if step.applies_to(server)}

    async def start(self, node: Node) -> None:
        for step in self._steps:
            await step.start(node)

    async def stop(self) -> None:
        for step in self._steps:
            await step.stop()

    def check(self, attempt: Attempt) -> None:
        applying = self._applying(attempt.server, self._catalog.generation)
        for step in self._checkers:
            if step in applying:
                step.check(attempt)

    def check_every_stage(self, attempt: Attempt) -> None:
        """For a call that has been held, so that what other stages found may be out of date."""
        for step in self._of_every_stage:
            if step.applies_to(attempt.server):
                step.check(attempt)

    def admit(self, server: Server, caller: Caller) -> None:
        """`check`, for a stage that knows only these two."""
        self.check(Attempt(server, caller))

    def admits(self, server: Server, caller: Caller) -> bool:
        try:
            self.admit(server, caller)
        except Failure:
            return False
        return True

    def charge(self, attempt: Attempt) -> None:
        for step in self._chargers:
            if step.applies_to(attempt.server):
                step.charge(attempt)

    def handle(self, server: Server, request: Request, stream: Stream, endpoint: Endpoint) -> Handling:
        """Send a request through the steps to the server's endpoint, and filter the tools that it lists."""
        applying = self._applying(server, self._catalog.generation)
        for step in self._handlers:
            if step in applying:
                endpoint = _Wrapped(step.handle, server, endpoint)
        method = request.message and request.message.method
        if method == LIST:
            endpoint = _Wrapped(self._filter_tools, server, endpoint)
        for step in self._outermost:
            if step in applying or request.verb == "GET" or method == "subscriptions/listen":
                endpoint = _Wrapped(step.handle, server, endpoint)
        return endpoint.handle(request, stream)

    def list_version(self, server: Server, kind: SubjectKind) -> list[object]:
        """Changes when a step would show callers other tools, prompts or resources."""
        return [step.list_version(server, kind) if step.applies_to(server) else None for step in self._filters]

    async def _filter_tools(self, server: Server, request: Request, stream: Stream, inner: Endpoint) -> Response:
        response = await inner.handle(request, stream)
        filters = [step for step in self._filters if step.applies_to(server)]
        if not filters or not (result := result_of(response)):
            return response
        assert request.caller
        tools = await tools_in(split_tools(result.get("tools", b"")))
        for step in filters:
            tools = await step.visible_tools(server, request.caller, tools)
        return with_tools(response, tools, request.modern)


async def explain(catalog: Catalog, attempt: Attempt) -> list[tuple[str, Verdict]]:
    """What the steps of every stage say of a call, by their names. Nothing is counted, and the server is not asked."""
    verdicts = []
    for step in (step(catalog) for step in STEPS):
        if not step.applies_to(attempt.server):
            if step.when_unused:
                verdicts.append((step.name, Verdict(True, step.when_unused)))
        elif verdict := await step.explain(attempt):
            verdicts.append((step.name, verdict))
            attempt = attempt._replace(arguments=verdict.arguments or attempt.arguments)
    return verdicts


class _Wrapped(Struct):
    """An endpoint with one step in front of it."""

    step: Callable[[Server, Request, Stream, Endpoint], Handling]
    server: Server
    inner: Endpoint

    def handle(self, request: Request, stream: Stream) -> Handling:
        return self.step(self.server, request, stream, self.inner)
