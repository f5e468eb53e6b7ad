"""Trying a server's tools: a form from a tool's schema, and the reply as it streams in."""

import json
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from starlette.responses import Response, StreamingResponse

from trunkline_common.base.errors import Failure
from trunkline_common.model.kinds.servers import ServerSpec
from trunkline_common.model.resource import Problem
from trunkline_runtime.client import Json

from ...problems import Invalid
from ..forms.fields import Field, Problems, read
from ..forms.shape import Shape, mapping, shape_of
from ..mcp_client import InspectedServer
from ..routes import SERVER, Routes
from ..visit import Visit

routes = Routes()


def _arguments_shape(schema: object) -> Shape:
    shape = shape_of(schema)
    shape.label = shape.label or "Arguments"
    return shape


def _question_fields(requests: object) -> list[tuple[Json, Field]]:
    """What a server asks in the middle of a call, and the form for each answer."""
    questions = (mapping(mapping(request).get("params")) for request in mapping(requests).values())
    return [
        (question, Field(shape_of(question.get("requestedSchema", {"properties": {}})), f"answer{index}", None, {}))
        for index, question in enumerate(questions)
    ]


@routes.get(SERVER + "/tools")
async def page(visit: Visit) -> Response:
    server = visit.resource(ServerSpec)
    try:
        InspectedServer(visit.node, visit.caller, server)
    except Failure:
        return visit.render("tools.html", server=server, may_call=False)
    return visit.render("tools.html", server=server, may_call=True)


@routes.get(SERVER + "/tools/list")
async def listing(visit: Visit) -> Response:
    """A part of the page above, apart because a server may take a while to start."""
    server = visit.resource(ServerSpec)
    tools, error = await InspectedServer(visit.node, visit.caller, server).tools()
    name = visit.asked("tool") if visit.asked("tool") in tools else next(iter(tools), "")
    schema = tools[name].get("inputSchema") if tools else None
    root = Field(_arguments_shape(schema), "arguments", None, {})
    return visit.render("tool_list.html", server=server, tools=tools, error=error, name=name, schema=schema, root=root)


@routes.post(SERVER + "/tools/call")
async def call(visit: Visit) -> Response:
    server = visit.resource(ServerSpec)
    client = InspectedServer(visit.node, visit.caller, server)
    template = visit.pages.environment.get_template("reply.html")
    shared = {"visit": visit, "server": server, "csrf": visit.pages.csrf.token(visit.request)}

    def line(message: Json, **more: Any) -> str:
        return json.dumps(template.render(shared, message=message, **more)) + "\n"

    async def lines() -> AsyncIterator[str]:
        try:
            schema = _hidden_field(visit, "schema")
            params = _params_with_answers(visit) if "asked" in visit.form else _initial_params(visit, schema)
            async with aclosing(client.call(params, schema)) as messages:
                async for message in messages:
                    questions = _question_fields(mapping(message.get("result")).get("inputRequests"))
                    yield line(message, params=params, schema=schema, questions=questions)
        except Failure as failure:
            yield line({"error": {"message": str(failure)}})

    headers = visit.pages.headers | {"x-accel-buffering": "no"}
    return StreamingResponse(lines(), headers=headers, media_type="application/x-ndjson")


def _hidden_field(visit: Visit, key: str) -> Json:
    """What an earlier page put in the form. The user could change it, but only to make a call of their own."""
    try:
        return mapping(json.loads(visit.entered(key)))
    except (ValueError, RecursionError):
        raise Invalid([Problem((), "The form is damaged. Reload the page.")]) from None


def _read(visit: Visit, shape: Shape, name: str) -> Json:
    problems: Problems = {}
    value = read(shape, name, visit.form, problems)
    if not problems and not isinstance(value, dict | None):
        problems[()] = "must be a JSON object"
    if problems:
        raise Invalid(Problem(path or ("arguments",), text) for path, text in problems.items())
    return value or {}


def _initial_params(visit: Visit, schema: Json) -> Json:
    return {"name": str(visit.form.get("tool", "")), "arguments": _read(visit, _arguments_shape(schema), "arguments")}


def _params_with_answers(visit: Visit) -> Json:
    """The same call again, with the answers to the server's questions."""
    earlier, asked = _hidden_field(visit, "params"), _hidden_field(visit, "asked")
    requests, answers = mapping(asked.get("inputRequests")), {}
    for key, (question, field) in zip(requests, _question_fields(requests), strict=True):
        answer: Json = {"action": "decline" if visit.entered("decline") else "accept"}
        if answer["action"] == "accept" and "requestedSchema" in question:
            answer["content"] = _read(visit, field.shape, field.name)
        answers[key] = answer
    params = {"name": str(earlier.get("name")), "arguments": mapping(earlier.get("arguments"))}
    return params | {"inputResponses": answers} | {key: asked[key] for key in ("requestState",) if key in asked}
