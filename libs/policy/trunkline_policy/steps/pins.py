"""With `pinTools`, a new or changed tool is hidden and refused until it is approved."""

from trunkline_common.base.errors import Failure, Reason, Refusal
from trunkline_common.model.kinds.servers import Server, pins_of
from trunkline_common.model.unreadable import UnreadableRow
from trunkline_common.protocol.caller import Caller
from trunkline_common.protocol.endpoint import Endpoint, Request, Response, Stream
from trunkline_common.protocol.tool_lists import LIST, ListRefused, Tool
from trunkline_common.service.node import Node

from ..pinning.checker import PinChecker
from ..pinning.recorder import PinRecorder
from ..step import CALL_TOOL, Attempt, Stage, Step, Verdict

TOOLS_UNVERIFIED = Reason("tools_unverified", 502, "The server has `pinTools`, and would not list its tools.")


class Pins(Step):
    name = "pins"
    stages = (Stage.EXECUTOR,)  # only the server can say what its tools are now
    hides_tools = True

    def applies_to(self, server: Server) -> bool:
        return server.spec.pin_tools

    async def handle(self, server: Server, request: Request, stream: Stream, inner: Endpoint) -> Response:
        message = request.message
        if message and message.method in (LIST, CALL_TOOL):
            check = self._checker.pin_first_list if message.method == LIST else self._checker.require_approved
            try:
                await check(server, inner, request, stream)
            except Failure as failure:  # what failed is our own tools/list, so the call itself has not started
                raise Refusal(
                    failure.reason, str(failure), data=failure.data, headers=failure.headers, status=failure.status
                ) from None
            except (ListRefused, TimeoutError) as error:
                refusal = error.response if isinstance(error, ListRefused) else Response()
                if refusal.status >= 400 and refusal.message and message.id:  # as for an unknown version or session
                    return Response(refusal.status, refusal.message.with_id(message.id))
                raise Refusal(TOOLS_UNVERIFIED, "The server did not list its tools, which are pinned.") from None
        return await inner.handle(request, stream)

    async def visible_tools(self, server: Server, caller: Caller, tools: list[Tool]) -> list[Tool]:
        return await self._checker.approved_of(server, tools)

    def explain(self, attempt: Attempt) -> Verdict:
        pins, tool = pins_of(self.catalog, attempt.server), attempt.name
        if pins is None:
            return Verdict(True, "The tools will be pinned as they are when the server is first used.")
        if tool in pins.pending:
            state = "has changed" if tool in pins.approved else "is new"
            return Verdict(False, f"The tool {state}, and awaits approval.")
        if tool in pins.approved:
            return Verdict(True, "The tool is approved.")
        return Verdict(False, "No tool of that name is approved.")

    def list_version(self, server: Server) -> object:
        try:
            pins = pins_of(self.catalog, server)
        except UnreadableRow:  # the gateway ends this server's streams, and those of other servers must still be told
            return None
        return pins and pins.approved

    async def start(self, node: Node) -> None:
        recorder = PinRecorder(self.catalog, node.tasks, node.name)
        self._checker = PinChecker(self.catalog, recorder, node.settings.call_timeout)
        node.tasks.every(1, self._checker.sweep)
