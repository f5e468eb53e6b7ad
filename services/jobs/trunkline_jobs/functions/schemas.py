"""Derives entry points from type hints. `trunkline pack` runs it beside the project's own dependencies."""

import inspect
import json
import sys
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PydanticUserError, TypeAdapter, create_model
from pydantic.fields import FieldInfo

from . import runner


def describe(target: str) -> dict[str, Any]:
    function = runner.load(target)
    hints, parameters = runner.hints_of(function), runner.parameters_of(function)
    for name, parameter in parameters.items():
        if name not in hints:
            raise TypeError(f"the parameter {name} has no type hint")
        if parameter.kind is parameter.POSITIONAL_ONLY or isinstance(parameter.default, FieldInfo):
            raise TypeError(f"the parameter {name} must be one that can be given by name, with a plain default")
    if whole := runner.whole_input(function):
        takes = _schema(hints[whole], "validation")
    else:
        # Aliases let a parameter have a name that a model's field cannot, such as `json` or `copy`.
        fields: dict[str, Any] = {
            f"field_{number}": (hints[name], Field(... if given.default is given.empty else given.default, alias=name))
            for number, (name, given) in enumerate(parameters.items())
        }
        takes = _schema(create_model("Input", **fields), "validation") | {"additionalProperties": False}
    entry = {"function": target, "description": inspect.getdoc(function) or "", "input": takes}
    returns = hints.get("return", Any)
    if returns in (Any, type(None)):
        return entry
    if not runner.returns_record(returns):
        returns = create_model("Output", result=(returns, ...))
    return entry | {"output": _schema(returns, "serialization")}


def _schema(hint: Any, mode: Literal["validation", "serialization"]) -> dict[str, Any]:
    schema = TypeAdapter(hint).json_schema(mode=mode)
    if reference := schema.pop("$ref", None):  # a recursive type
        schema |= schema["$defs"][reference.rpartition("/")[2]]
    return schema


def main() -> None:
    """The arguments are a file for the answer, since a module may print while it loads, and then the functions."""
    answer, *targets = sys.argv[1:]
    entries = []
    for target in targets:
        try:
            entries.append(describe(target))
        except Exception as error:
            text = error.message if isinstance(error, PydanticUserError) else error
            sys.exit(f"{target}: {type(error).__name__}: {text}")
    Path(answer).write_text(json.dumps(entries))
