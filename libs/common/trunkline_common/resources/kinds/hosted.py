"""Command and coded servers, which run as jobs."""

import re
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ...assets import missing_assets
from ...units import Cores, Size
from ..base import Model, Problem, Ref, Tree
from .processes import Environment, ProcessSpec, without_nul
from .servers import ServerSpec

DEFAULT_COMMANDS = ("npx", "uvx")


def _one_word(command: str) -> str:
    if not command or re.search(r"[\x00-\x20]", command):
        raise ValueError("must be one program, such as npx or uvx; its arguments go in args")
    return command


class JobResources(Model):
    cpu: Cores | None = Field(None, description="Cores, such as 0.5 or 500m.")
    memory: Size | None = Field(None, description="Memory, such as 512MiB or 512Mi.")


class JobOptions(Model):
    warm: int = Field(0, ge=0, le=100, description="Processes that each instance keeps started ahead of need.")
    max_concurrent: int | None = Field(None, ge=1, description="Jobs of this server at one time, warm ones included.")
    image: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9][A-Za-z0-9_./:@-]*$",
        max_length=512,
        description="On Kubernetes: the pod's image, one of those that the operator allows.",
    )
    resources: JobResources = Field(
        JobResources(), description="On Kubernetes: the pod's `cpu` and `memory`, up to the operator's bounds."
    )
    runtime_class: str | None = Field(
        None, description="On Kubernetes: the pod's RuntimeClass, one of those that the operator allows."
    )

    @model_validator(mode="after")
    def _warm_fits(self) -> Self:
        if self.max_concurrent is not None and self.warm > self.max_concurrent:
            raise ValueError("warm must not be more than maxConcurrent")
        return self


class HostedServer(ServerSpec):
    starts_jobs: ClassVar[bool] = True
    pinned: ClassVar[bool] = True

    job: JobOptions = Field(JobOptions(), description="How many of its jobs run, and on Kubernetes in what pods.")

    @property
    def executor(self) -> str:
        return "jobs"


class CommandServer(HostedServer):
    model_config = HostedServer.model_config | {"coerce_numbers_to_str": True}

    type: Literal["command"]
    command: Annotated[str, AfterValidator(_one_word)] = Field(description="`npx` or `uvx`, unless more are allowed.")
    args: list[Annotated[str, AfterValidator(without_nul)]] = Field([], description="Its arguments. Not for secrets.")
    env: Environment = Field({}, description="Its environment variables. A value may refer to `%ASSETS/Name%`.")

    def problems(self, ref: Ref, tree: Tree) -> Iterator[Problem]:
        yield from super().problems(ref, tree)
        yield from missing_assets(self.env, ("env",), ref.scope, tree)


class CodedServer(HostedServer):
    type: Literal["coded"]
    process: str = Field(description="A process of the same folder. It names the package and has the variables.")
    entry: str | None = Field(None, description="Which server of the package's `mcp.json`, if it has several.")

    def problems(self, ref: Ref, tree: Tree) -> Iterator[Problem]:
        yield from super().problems(ref, tree)
        if tree.get(ProcessSpec, ref.scope, self.process) is None:
            yield Problem(("process",), f"the folder {ref.scope.folder} has no process named {self.process}")
