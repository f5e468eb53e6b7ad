"""An executor's share of the controls. Requests that no control concerns never come here."""

from trunkline_common.base.errors import Failure, Reason, Refusal
from trunkline_common.model.kinds.servers import Server, ServerSpec
from trunkline_common.protocol.endpoint import Endpoint, Request, Response, Stream
from trunkline_common.protocol.events import Call
from trunkline_common.protocol.paging import split_tools
from trunkline_common.protocol.tool_lists import LIST, ListRefused, result_of, tools_in, with_tools
from trunkline_common.service.node import Node
from trunkline_executor.list_changes import Listener

from ..pinning.checker import PinChecker
from .rules import judge

TOOLS_UNVERIFIED = Reason("tools_unverified", 502, "The server has `pinTools`, and would not list its tools.")


def concerns(spec: ServerSpec, call: Call) -> bool:
    if spec.pin_tools and call.method == "tools/call":
        return True
    return (call.method == LIST and bool(spec.rules or spec.pin_tools)) or call.open_ended


class Governor:
    def __init__(self, node: Node) -> None:
        self._node = node
        self.pinning = PinChecker(node)
        self._listeners: set[Listener] = set()

    def follow_catalog(self) -> None:
        for listener in self._listeners:
            if listener.behind:
                self._node.tasks.spawn(listener.catch_up())

    async def handle(self, server: Server, inner: Endpoint, request: Request, stream: Stream) -> Response:
        message = request.message
        if message is None or message.method not in (LIST, "tools/call"):
            return await self._listen(server, inner, request, stream)
        if server.spec.pin_tools:
            check = self.pinning.establish if message.method == LIST else self.pinning.require
            try:
                await check(server, inner, request, stream)
            except Failure as failure:  # of a list that several calls may share; this one is still here
                raise Refusal(
                    failure.reason, str(failure), data=failure.data, headers=failure.headers, status=failure.status
                ) from None
            except (ListRefused, TimeoutError) as error:
                refusal = error.response if isinstance(error, ListRefused) else Response()
                if refusal.status >= 400 and refusal.message and message.id:  # as for an unknown version or session
                    return Response(refusal.status, refusal.message.with_id(message.id))
                raise Refusal(TOOLS_UNVERIFIED, "The server did not list its tools, which are pinned.") from None
        response = await inner.handle(request, stream)
        return await self._filter(server, request, response) if message.method == LIST else response

    async def _filter(self, server: Server, request: Request, response: Response) -> Response:
        assert request.caller
        if not (result := result_of(response)):
            return response
        tools = await tools_in(split_tools(result.get("tools", b"")))
        if server.spec.pin_tools:
            tools = await self.pinning.approved_of(server, tools)
        allowed = [tool for tool in tools if judge(server.spec.rules, request.caller, tool.name).allowed]
        return with_tools(response, allowed, request.modern)

    async def _listen(self, server: Server, inner: Endpoint, request: Request, stream: Stream) -> Response:
        listener = Listener(self._node.catalog, server.uid, request, stream)
        self._listeners.add(listener)
        try:
            response = await inner.handle(request, listener)
        finally:
            self._listeners.discard(listener)
        await listener.catch_up()  # the change may be what ended the stream
        return response
