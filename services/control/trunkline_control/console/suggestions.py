"""Names that a field is likely to hold, offered as the user types. Only what the user may view is offered."""

from collections.abc import Callable

from trunkline_common.resources.base import Scope, kinds
from trunkline_common.resources.kinds.processes import PackageSpec, feeds_of

from .forms.shape import Shape
from .visit import Visit


def principals(visit: Visit, *sorts: str) -> list[str]:
    sorts = sorts or ("user", "group", "app")
    return [f"{sort}:{name.casefold()}" for sort in sorts for name in names(visit, sort, visit.org)]


def names(visit: Visit, kind: str, scope: Scope | None = None) -> list[str]:
    found = visit.node.catalog.all(kinds()[kind].spec, scope or visit.scope)
    return [item.ref.name for item in found if visit.allowed(item.ref, "View")]


def _packages(visit: Visit) -> list[str]:
    feeds = feeds_of(visit.scope) if visit.may("Packages.View") else []
    return sorted({item.spec.name for feed in feeds for item in visit.node.catalog.all(PackageSpec, feed)})


_BY_FIELD: dict[str, Callable[[Visit], list[str]]] = {
    "principals": principals,
    "policyOverrides": lambda visit: principals(visit, "user", "group"),
    "members": lambda visit: principals(visit, "user"),
    "process": lambda visit: names(visit, "process"),
    "package": _packages,
    "command": lambda _: ["npx", "uvx"],
}


def suggest(visit: Visit, shape: Shape) -> None:
    for name, inner in shape.fields.items():
        target = inner.item if inner.control == "list" and inner.item else inner
        if name in _BY_FIELD and target.control in ("text", "map"):
            target.options = _BY_FIELD[name](visit)
        suggest(visit, inner.item or inner)
