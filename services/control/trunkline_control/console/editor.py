"""Showing a resource in a form and saving it. Keys that the form leaves out keep their stored values."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from starlette.responses import Response

from trunkline_common.base.errors import Failure
from trunkline_common.model.kinds.servers import ServerSpec
from trunkline_common.model.resource import Ref, Resource, Spec, kinds

from .. import operations
from ..problems import CONFLICT, Invalid, Path
from .forms.fields import Field, Problems, read
from .forms.shape import Shape, shape_of
from .labels import ADVANCED, relabel
from .suggestions import suggest
from .visit import Visit

_ROOT = "spec"
_PREFILLED = ("package", "version")  # by the link from a package to a new process


@cache
def _schema(spec: type[Spec]) -> dict[str, Any]:
    return spec.model_json_schema()


def shape_for(visit: Visit, spec: type[Spec]) -> Shape:
    shape = shape_of(_schema(spec))
    root = shape.fields["type"].options[0] if issubclass(spec, ServerSpec) else spec.kind.name
    suggest(visit, shape, root)
    relabel(shape, root)
    if not issubclass(spec, ServerSpec):
        return shape
    own = [name for name in shape.fields if name not in _schema(ServerSpec)["properties"]]
    return shape.only(*own, *shape.fields).without("type", "disabled")


@dataclass
class Editor:
    visit: Visit
    ref: Ref
    """With an empty name for a resource that is yet to be created."""
    shape: Shape
    fixed: dict[str, Any] = field(default_factory=dict)
    """Values that the page sets itself."""
    problems: Problems = field(default_factory=dict)
    error: str = ""

    def __post_init__(self) -> None:
        visit = self.visit
        self.old = operations.get_resource(visit, self.ref) if self.ref.name else None
        if self.old is None:
            visit.require_allowed(self.ref, "Create")
        self.stored = operations.show(visit, self.old) if self.old else {}
        prefilled = {key: visit.asked(key) or None for key in _PREFILLED}
        self.values = dict(self.stored) if self.old else prefilled
        self.name = self.old.ref.name if self.old else visit.entered("name") or visit.asked("name")
        self.name_rule = kinds()[self.ref.kind].name_rule
        self.writable = self.old is None or visit.allowed(self.ref, "Edit")
        self.revision = visit.entered("revision") or (str(self.old.revision) if self.old else "")

    @property
    def root(self) -> Field:
        return Field(self.shape, _ROOT, self.values, self.problems)

    def fields(self, advanced: bool) -> list[Field]:
        """The ordinary or the advanced fields. If all are advanced, they count as ordinary."""
        folded = () if self.old and set(self.shape.fields) <= set(ADVANCED) else ADVANCED
        return [each for each in self.root.fields() if (each.path[0] in folded) == advanced]

    async def save(self) -> Resource[Spec] | None:
        """The saved resource. None if nothing was posted, or if the form has to be shown again."""
        visit = self.visit
        if not visit.posted:
            return None
        if self.old:
            visit.require_allowed(self.ref, "Edit")
        self.values = {key: value for key, value in self.stored.items() if key not in self.shape.fields}
        self.values |= (read(self.shape, _ROOT, visit.form, self.problems) or {}) | self.fixed
        try:
            if not self.problems:
                ref = self.ref._replace(name=self.name)
                return await operations.put_resource(
                    visit, ref, self.values, only_new=not self.old, read_at=self._read_at
                )
        except Invalid as invalid:
            self.problems.update(invalid.problems)
        except Failure as failure:
            if failure.reason != CONFLICT:
                raise
            self.error = str(failure)
        listed = (f"{self._label(path)}: {text}".removeprefix(": ") for path, text in self.problems.items())
        self.error = self.error or "\n".join(["Nothing was saved.", *listed])
        return None

    @property
    def _read_at(self) -> int | None:
        """The revision that the form showed. The planner compares it, since this replica's copy may be behind."""
        if self.old is None:
            return None
        return int(self.revision) if re.fullmatch(r"[0-9]{1,18}", self.revision) else 0

    def _label(self, path: Path) -> str:
        """A problem's path, as the form's labels."""
        words, shape = [], self.shape
        for step in path:
            inner = shape.fields.get(str(step))
            words.append(inner.label if inner else str(step + 1) if isinstance(step, int) else step)
            shape = inner or shape.item or shape
        return "Name" if path == ("name",) else ", ".join(words)

    def render(self, template: str, **context: Any) -> Response:
        return self.visit.render(template, 422 if self.error else 200, editor=self, **context)

    async def run(self, template: str, back: str = "", **context: Any) -> Response:
        """Show the form, or save it and go to `back` (by default, the resource's own page)."""
        if saved := await self.save():
            return self.visit.redirect(back or self.visit.link(saved.ref), "saved" if self.old else "created")
        return self.render(template, back=back, **context)
