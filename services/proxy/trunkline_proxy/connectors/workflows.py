"""API workflows as tools: the steps of an Arazzo workflow, run one after another."""

import asyncio
import json
from typing import Any

from trunkline_common.base.errors import Failure, Refusal
from trunkline_common.base.secret_texts import REFERENCE, evident_secrets
from trunkline_common.model.assets import resolve_assets
from trunkline_common.model.kinds.connectors import ApiWorkflowSpec
from trunkline_common.model.resource import Scope
from trunkline_common.model.secrets import reveal
from trunkline_common.protocol.results import Result, output, tool_error
from trunkline_openapi.arazzo import MAX_STEPS, Action, ParsedWorkflow, WorkflowStep, read_workflow, sent_values
from trunkline_openapi.bodies import BadValue
from trunkline_openapi.expressions import Variables, fill
from trunkline_openapi.operations import Body, Parameter, PreparedRequest, prepare

from ..targets import Invocation, ToolDefinition, ToolTarget
from .calls import ApiCall, Connectors
from .document_cache import CONNECTOR_UNUSABLE


class WorkflowTarget(ToolTarget):
    permissions = ("ApiWorkflows.View",)

    def __init__(self, connectors: Connectors) -> None:
        self._connectors = connectors

    def _find(self, folder: Scope, name: str) -> ParsedWorkflow | None:
        found = self._connectors.catalog.get(ApiWorkflowSpec, folder, name)
        if found is None:
            return None
        spec = reveal(found, self._connectors.keys)
        return read_workflow(spec.arazzo, spec.workflow_id)

    async def describe(self, folder: Scope, name: str) -> ToolDefinition | None:
        if (workflow := self._find(folder, name)) is None:
            return None
        flow = workflow.flow
        outputs = {"type": "object", "properties": {key: {} for key in flow.outputs}}
        description = "\n\n".join(filter(None, (flow.summary, flow.description))) or flow.workflow_id
        return ToolDefinition(description, workflow.input_schema, outputs, flow.summary or None)

    async def call(self, invocation: Invocation) -> Result:
        """Every operation and account is found first, so that no run stops halfway because one is missing."""
        if (workflow := self._find(invocation.folder, invocation.name)) is None:
            raise Refusal(CONNECTOR_UNUSABLE, f"The API workflow {invocation.name} no longer exists.")
        calls = {}
        for step in workflow.flow.steps:
            source, name = workflow.sources[step.step_id], step.operation[1]
            connector = await self._connectors.find(invocation.folder, source.name, source.url)
            if connector is None or (operation := connector.operation(name)) is None:
                raise Refusal(CONNECTOR_UNUSABLE, f"The step {step.step_id} needs {name}, which {source.name} lacks.")
            call = calls[step.step_id] = ApiCall(self._connectors, connector, operation, invocation)
            if not call.host_is_fixed and REFERENCE.search(json.dumps(sent_values(workflow.flow, [step]))):
                text = f"The step {step.step_id} would send an asset to a host that only a fetched document names."
                raise Refusal(CONNECTOR_UNUSABLE, f"{text} Make {source.name} a connector with a baseUrl.")
        for call in calls.values():
            if call.login and (question := await call.login.ensure(invocation.message)):
                return question
        return await _WorkflowRun(self._connectors, workflow, invocation, calls).result()


class _WorkflowRun:
    def __init__(
        self, shared: Connectors, workflow: ParsedWorkflow, invocation: Invocation, calls: dict[str, ApiCall]
    ) -> None:
        self._shared, self._invocation, self._calls = shared, invocation, calls
        self._flow = workflow.flow
        declared = workflow.input_schema.get("properties", {})
        defaults = {name: schema["default"] for name, schema in declared.items() if "default" in schema}
        self._variables: Variables = {"inputs": defaults | invocation.arguments, "steps": {}}
        self._secrets: set[str] = set()
        self._sent: list[str] = []

    async def result(self) -> Result:
        try:
            problem = await self._run_steps()
        except Failure as failure:
            if self._sent:
                failure.outcome = "unknown"
            raise
        if problem:
            return tool_error(f"{problem}\nSteps that were sent: {', '.join(self._sent) or 'none'}.")
        return output(fill(self._flow.outputs, self._variables))

    async def _run_steps(self) -> str | None:
        """Returns why it failed, if it did."""
        steps, index = self._flow.steps, 0
        retries: dict[int, int] = {}  # of the present step, by action
        while index < len(steps):
            if len(self._sent) >= MAX_STEPS:
                return f"The workflow did not end within {MAX_STEPS} requests."
            step = steps[index]
            try:
                problem, variables = await self._run_step(step)
            except BadValue as error:
                return f"The step {step.step_id} cannot be sent. {error}"
            action = _choose(step.on_failure if problem else step.on_success, variables, retries)
            if action and action.type == "retry":
                retries[id(action)] = retries.get(id(action), 0) + 1
                await asyncio.sleep(action.retry_after)
                continue
            retries.clear()
            if action and action.type == "goto":
                index = [other.step_id for other in steps].index(action.step_id or "")
            elif action or problem:
                return problem
            else:
                index += 1
        return None

    async def _run_step(self, step: WorkflowStep) -> tuple[str | None, Variables]:
        request = self._request(step)
        await self._invocation.progress(len(self._sent), text=step.description or step.step_id)
        reply = await self._calls[step.step_id].send(request, self._secrets)
        self._sent.append(step.step_id)
        variables = self._variables | {
            "statusCode": reply.status,
            "response": {"header": reply.headers, "body": reply.body},
        }
        unmet = [criterion.condition for criterion in step.success_criteria if not criterion.test.holds(variables)]
        if unmet or not (step.success_criteria or reply.ok):
            why = f": {unmet[0]} does not hold" if unmet else ""
            return f"The step {step.step_id} failed{why}. {reply}", variables
        self._variables["steps"][step.step_id] = {"outputs": fill(step.outputs, variables)}
        return None, variables

    def _request(self, step: WorkflowStep) -> PreparedRequest:
        operation = self._calls[step.step_id].operation
        declared = {(parameter.location, parameter.name): parameter for parameter in operation.parameters.values()}
        arguments = (*self._flow.parameters, *step.parameters)
        given = {(argument.location, argument.name): argument for argument in arguments}
        values = [
            (declared.get(key) or Parameter.of(argument.name, argument.location), self._fill(argument.value))
            for key, argument in given.items()
        ]
        for (location, name), argument in given.items():
            if location != "path" and isinstance(argument.value, str) and "$" not in argument.value:
                self._secrets |= evident_secrets(name, REFERENCE.sub("", argument.value))
        body = None
        if stated := step.request_body:
            body = Body(stated.content_type or operation.media_type or "application/json", self._fill(stated.payload))
        return prepare(operation, values, body)

    def _fill(self, value: Any) -> Any:
        return fill(value, self._variables, self._with_assets)

    def _with_assets(self, text: str) -> str:
        values, secrets = resolve_assets({"": text}, self._invocation.folder, self._shared.catalog, self._shared.keys)
        self._secrets |= secrets
        return values[""]


def _choose(actions: list[Action], variables: Variables, retries: dict[int, int]) -> Action | None:
    for action in actions:
        spent = action.type == "retry" and retries.get(id(action), 0) >= action.retry_limit
        if not spent and all(criterion.test.holds(variables) for criterion in action.criteria):
            return action
    return None
