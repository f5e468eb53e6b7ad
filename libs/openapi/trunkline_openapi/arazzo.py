"""The subset of Arazzo 1.0 that API workflows run. These models are the subset: any other key is refused by name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, Self
from urllib.parse import unquote

from pydantic import Field, ValidationError, field_validator, model_validator

from trunkline_common.model.resource import Model

from .bodies import is_file, is_form, is_json, is_multipart, is_text
from .documents import BadDocument, References, explain, read
from .expressions import Condition, Expression, expressions_in, is_expression
from .operations import STYLES, TRANSPORT_HEADERS, Parameter
from .schemas import SchemaConverter

MAX_STEPS = 100
_ID = r"^[A-Za-z0-9_-]+$"
_BY_ID = re.compile(r"\$sourceDescriptions\.([\w-]+)\.(.+)")
_BY_PATH = re.compile(r"\{\$sourceDescriptions\.([\w-]+)\.url\}#/paths/([^/]+)/(\w+)")


class _Part(Model):
    @model_validator(mode="before")
    @classmethod
    def _without_extensions(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if "reference" in data:
            raise ValueError("a reusable object (reference) is not supported")
        for key, supported in (("type", ("openapi", "simple", "end", "goto", "retry")), ("in", tuple(STYLES))):
            if key in data and data[key] not in supported:
                raise ValueError(f"{key}: {str(data[key])[:80]} is not supported")
        return {key: value for key, value in data.items() if not key.startswith("x-")}


class Source(_Part):
    name: str = Field(pattern=_ID)
    url: str = ""
    type: Literal["openapi"] = "openapi"


class StepParameter(_Part):
    name: str
    location: str = Field(alias="in")
    value: Any

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        Parameter.of(self.name, self.location)
        if self.location == "header" and TRANSPORT_HEADERS.fullmatch(self.name):
            raise ValueError(f"the header {self.name} cannot be set")
        return self


class RequestBody(_Part):
    content_type: str | None = Field(None, pattern=r"^[ -~]+$")
    payload: Any

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        stated = self.content_type or "application/json"
        if not any(fits(stated) for fits in (is_json, is_form, is_multipart, is_text, is_file)):
            raise ValueError(f"the content type {stated} is not supported")
        if is_text(stated) and isinstance(self.payload, dict | list):
            raise ValueError(f"a mapping or a list as {stated} is not supported")
        plain = stated.startswith("text/plain")
        if isinstance(self.payload, str) and not is_expression(self.payload) and not plain:
            raise ValueError("a payload written as text is supported only as text/plain; write it as a mapping")
        return self


class Criterion(_Part):
    condition: str
    type: Literal["simple"] = "simple"

    @cached_property
    def test(self) -> Condition:
        return Condition(self.condition)


class Action(_Part):
    name: str
    type: Literal["end", "goto", "retry"]
    step_id: str | None = None
    retry_after: float = Field(0, ge=0, le=60)
    retry_limit: int = Field(1, ge=0, le=MAX_STEPS)
    criteria: list[Criterion] = Field([])

    @model_validator(mode="after")
    def _goto_has_step(self) -> Self:
        if (self.type == "goto") != (self.step_id is not None):
            raise ValueError("stepId is needed with goto, and is not supported with another type")
        return self


class WorkflowStep(_Part):
    step_id: str = Field(pattern=_ID)
    description: str = ""
    operation_id: str | None = None
    operation_path: str | None = None
    parameters: list[StepParameter] = Field([])
    request_body: RequestBody | None = None
    success_criteria: list[Criterion] = Field([])
    on_success: list[Action] = Field([])
    on_failure: list[Action] = Field([])
    outputs: dict[str, Any] = Field({})

    @model_validator(mode="after")
    def _one_operation(self) -> Self:
        if (self.operation_id is None) == (self.operation_path is None):
            raise ValueError("a step has either operationId or operationPath")
        if self.operation_path and not _BY_PATH.fullmatch(self.operation_path):
            raise ValueError("operationPath must be like {$sourceDescriptions.NAME.url}#/paths/~1pets/get")
        if any(action.type == "retry" for action in self.on_success):
            raise ValueError("retry belongs in onFailure")
        return self

    @property
    def operation(self) -> tuple[str | None, str]:
        """The source, if it is named, and the operation's id or `METHOD /path`."""
        if by_path := _BY_PATH.fullmatch(self.operation_path or ""):
            return by_path[1], f"{by_path[3].upper()} {unquote(by_path[2]).replace('~1', '/').replace('~0', '~')}"
        by_id = _BY_ID.fullmatch(self.operation_id or "")
        return (by_id[1], by_id[2]) if by_id else (None, self.operation_id or "")


class Flow(_Part):
    workflow_id: str
    summary: str = ""
    description: str = ""
    inputs: dict[str, Any] = Field({})
    parameters: list[StepParameter] = Field([])
    steps: list[WorkflowStep] = Field(min_length=1, max_length=MAX_STEPS)
    outputs: dict[str, Any] = Field({})


class _Components(_Part):
    inputs: dict[str, Any] = Field({})


class _Document(_Part):
    arazzo: str
    info: dict[str, Any] = Field({})
    source_descriptions: list[Source] = Field(min_length=1, max_length=20)
    workflows: list[Flow] = Field(min_length=1)
    components: _Components = _Components()

    @field_validator("arazzo", mode="before")
    @classmethod
    def _version(cls, version: Any) -> str:
        if not re.fullmatch(r"1\.0(\.\d+)?", str(version)):
            raise ValueError(f"version {str(version)[:20]} is not supported; 1.0 is")
        return str(version)


@dataclass(frozen=True)
class ParsedWorkflow:
    flow: Flow
    sources: dict[str, Source]
    """By step id."""
    input_schema: dict[str, Any]


@lru_cache(maxsize=256)
def read_workflow(text: str, workflow_id: str | None) -> ParsedWorkflow:
    data = read(text)
    try:
        document = _Document.model_validate(data)
    except ValidationError as error:
        raise BadDocument(explain(error)) from None
    flows = [flow for flow in document.workflows if workflow_id in (None, flow.workflow_id)]
    if len(flows) != 1:
        raise BadDocument(f"workflowId must name one of {', '.join(flow.workflow_id for flow in document.workflows)}")
    flow = flows[0]
    (inputs,), definitions = SchemaConverter(References(data)).bundle([flow.inputs])
    if inputs.get("type", "object") != "object":
        raise BadDocument("inputs must be a schema of type object")
    _check_names(flow, inputs.get("properties") if inputs.keys().isdisjoint(("allOf", "anyOf")) else None)
    sources = {step.step_id: _source_of(step, document.source_descriptions) for step in flow.steps}
    return ParsedWorkflow(flow, sources, inputs | {"type": "object"} | ({"$defs": definitions} if definitions else {}))


def _source_of(step: WorkflowStep, sources: list[Source]) -> Source:
    named = [source for source in sources if step.operation[0] in (None, source.name)]
    if len(named) != 1:
        names = ", ".join(source.name for source in sources)
        raise BadDocument(
            f"the step {step.step_id} must name its source, as $sourceDescriptions.NAME.ID, among {names}"
        )
    return named[0]


def _check_names(flow: Flow, inputs: dict[str, Any] | None) -> None:
    """Refuse names that the workflow does not define, which would otherwise evaluate to null unnoticed."""
    steps = {step.step_id: step for step in flow.steps}
    if len(steps) != len(flow.steps):
        raise BadDocument("two steps have one stepId")
    for step in flow.steps:
        for action in (*step.on_success, *step.on_failure):
            if action.step_id is not None and action.step_id not in steps:
                raise BadDocument(f"the step {step.step_id} goes to {action.step_id}, which is no step")
    for expression, has_response in _expressions(flow):
        match expression.path:
            case ("inputs", name, *_) if inputs is not None and name not in inputs:
                raise BadDocument(f"$inputs.{name} is not among the inputs")
            case ("steps", step_id, _, name, *_) if step_id not in steps or name not in steps[step_id].outputs:
                raise BadDocument(f"$steps.{step_id}.outputs.{name} is not an output of a step")
            case ("response" | "statusCode" as root, *_) if not has_response:
                raise BadDocument(f"${root} is known only in a step's criteria and outputs")


def _expressions(flow: Flow) -> Iterator[tuple[Expression, bool]]:
    """Each expression, and whether it is evaluated with a response at hand."""
    yield from ((found, False) for found in expressions_in([flow.outputs, sent_values(flow, flow.steps)]))
    for step in flow.steps:
        actions = (*step.on_success, *step.on_failure)
        criteria = [*step.success_criteria, *(criterion for action in actions for criterion in action.criteria)]
        yield from ((found, True) for criterion in criteria for found in criterion.test.expressions)
        yield from ((found, True) for found in expressions_in(step.outputs))


def sent_values(flow: Flow, steps: list[WorkflowStep]) -> list[Any]:
    """What these steps put in requests, as the workflow's author wrote it."""
    arguments = [*flow.parameters, *(argument for step in steps for argument in step.parameters)]
    bodies = [step.request_body.payload for step in steps if step.request_body]
    return [*(argument.value for argument in arguments), *bodies]
