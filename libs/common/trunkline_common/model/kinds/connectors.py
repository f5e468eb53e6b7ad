"""Connectors, which make activities of an HTTP API's operations, and API workflows, which chain them."""

import json
import re
from collections.abc import Iterator
from threading import Lock
from typing import Annotated, Any, Self

from cachetools import LRUCache, cached
from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from ...base.secret_texts import MASK, possible_secrets
from ..assets import missing_assets
from ..resource import Level, Problem, Ref, Spec, Tree, kind
from ..saved_values import protect_query
from ..secrets import Audience, Secret
from .connections import unusable_for_apis
from .remote import Headers, HttpUrl, UrlWithAssets


def _as_text(document: Any) -> Any:
    """Every replica holds every spec, and text takes a tenth of the memory."""
    return json.dumps(document, indent=1, ensure_ascii=False) if isinstance(document, dict) else document


DocumentText = Annotated[str, BeforeValidator(_as_text), Field(json_schema_extra={"format": "multiline"})]


def is_url(text: str) -> bool:
    return bool(re.match(r"\s*https?://", text, re.I))


def _protect_url(document: str) -> str:
    return protect_query(document) if is_url(document) else document


@kind("connector", Level.FOLDER, key="connectors", permission="Connectors")
class ConnectorSpec(Spec):
    openapi: Annotated[DocumentText, AfterValidator(_protect_url)] = Field(
        title="OpenAPI document", description="Its URL, or the document itself: OpenAPI 3.0 or 3.1, as JSON or YAML."
    )
    description: str = Field("", max_length=500, description="Shown in the console.")
    base_url: HttpUrl | None = Field(
        None, title="Base URL", description="Where the API is. Default: the first server in the document."
    )
    connection: str | None = Field(None, description="A connection of the folder, whose token each request carries.")
    headers: Headers = Field({}, description="Sent with every request. A value may refer to `%ASSETS/Name%`.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.base_url and re.search(r"[?#]", self.base_url):
            raise ValueError("baseUrl cannot hold a query or a fragment")
        if self.headers and not self.base_url:
            raise ValueError("headers need a baseUrl, so that a change of the document cannot send them elsewhere")
        if self.connection and "authorization" in self.supplied_headers:
            raise ValueError("the connection sets the Authorization header")
        return self

    @property
    def document_url(self) -> str | None:
        return self.openapi.strip() if is_url(self.openapi) else None

    @property
    def supplied_headers(self) -> frozenset[str]:
        return frozenset(name.lower() for name in self.headers)

    def problems(self, ref: Ref, tree: Tree) -> Iterator[Problem]:
        yield from missing_assets(self.headers, ("headers",), ref.scope, tree)
        yield from unusable_for_apis(self.connection, ref.scope, tree)
        try:
            if self.document_url:
                TypeAdapter(UrlWithAssets).validate_python(self.document_url)
                yield from missing_assets({"openapi": self.document_url}, (), ref.scope, tree)
            elif not self.base_url and not all(map(is_url, self.servers())):
                yield Problem(("baseUrl",), "is needed, since the document names no server by a whole URL")
            else:
                _outline(self.openapi)
        except ValueError as error:
            yield Problem(
                ("openapi",), "must be a URL without spaces or a password" if self.document_url else str(error)
            )

    def servers(self) -> frozenset[str]:
        """Where requests go, as far as that is known without fetching anything."""
        if self.base_url:
            return frozenset([self.base_url])
        return frozenset() if self.document_url else _outline(self.openapi)[0]

    def why_not(self, operation: str) -> str | None:
        """What keeps an operation from being used, as far as that is known without fetching anything."""
        try:
            known = {operation: None} if self.document_url else _outline(self.openapi)[1]
        except ValueError:
            return None  # the connector's own problem
        return known.get(operation, "the document has no such operation")


# A change may judge every connector of a tenant. The key keeps no replaced document in memory.
@cached(LRUCache(512), key=lambda text: (len(text), hash(text)), lock=Lock())
def _outline(text: str) -> tuple[frozenset[str], dict[str, str | None]]:
    from trunkline_openapi.openapi import read_api

    if re.fullmatch(r"\S+", text.strip()) and "{" not in text:
        raise ValueError("must be an http:// or https:// URL, or the document itself; a file's name is not read")
    api = read_api(text)
    usable = [*api.operations, *(f"{item.method} {item.path}" for item in api.operations.values())]
    return frozenset(item.server for item in api.operations.values()), {**dict.fromkeys(usable), **api.refused}


class _Arazzo(Secret):
    """A workflow can hold a key wherever it writes out a header or a URL's query, so only its editors see it."""

    sealed_by_first_release = False

    def shown(self, name: str, audience: Audience) -> str:
        visible = audience is Audience.EDITOR or (audience is Audience.EXPORT and not self._may_hold_key())
        return str(self) if visible else MASK

    def _may_hold_key(self) -> bool:
        from trunkline_openapi.documents import read

        return any(map(_may_be_key, _mappings(read(str(self)))))


def _mappings(data: Any) -> Iterator[dict[str, Any]]:
    if isinstance(data, dict):
        yield data
    for item in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _mappings(item)


def _may_be_key(part: dict[str, Any]) -> bool:
    """Whether it is a source with a query, or a parameter with a value of its own."""
    if part.get("in") in ("header", "query", "cookie"):
        return bool(possible_secrets(re.sub(r"^\$.*|\{\$[^{}]*\}", "", str(part.get("value", "")))))
    return "?" in str(part.get("url", ""))


@kind("apiWorkflow", Level.FOLDER, key="apiWorkflows", permission="ApiWorkflows")
class ApiWorkflowSpec(Spec):
    arazzo: Annotated[DocumentText, AfterValidator(_Arazzo)] = Field(
        title="Arazzo document",
        description="Arazzo 1.0, as JSON or YAML. A source is the folder's connector of that name, or else its URL.",
    )
    workflow_id: str | None = Field(None, title="Workflow ID", description="Which one, if the document has several.")

    def problems(self, ref: Ref, tree: Tree) -> Iterator[Problem]:
        from trunkline_openapi.arazzo import read_workflow, sent_values

        try:
            workflow = read_workflow(self.arazzo, self.workflow_id)
        except ValueError as error:
            yield Problem(("arazzo",), str(error))
            return
        sent = json.dumps(sent_values(workflow.flow, workflow.flow.steps), ensure_ascii=False)
        yield from missing_assets({"arazzo": sent}, (), ref.scope, tree)
        for step in workflow.flow.steps:
            source, operation = workflow.sources[step.step_id], step.operation[1]
            connector = tree.get(ConnectorSpec, ref.scope, source.name)
            if connector is None and not is_url(source.url):
                yield Problem(
                    ("arazzo",), f"the source {source.name} is no connector of the folder and has no whole URL"
                )
            elif connector and (why := connector.spec.why_not(operation)):
                yield Problem(("arazzo",), f"the step {step.step_id} cannot use {operation}: {why}")
