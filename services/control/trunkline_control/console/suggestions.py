"""Names that a field is likely to hold, offered as the user types. Only what the user may view is offered."""

from collections.abc import Callable

from trunkline_common.model.kinds.hosted import DEFAULT_COMMANDS
from trunkline_common.model.kinds.processes import PackageSpec, feeds_of
from trunkline_common.model.resource import Scope, kinds

from .forms.shape import Shape, by_path_suffix
from .presets import member_presets, tool_presets
from .visit import Visit


def principals(visit: Visit, *only: str) -> list[str]:
    only = only or ("user", "group", "app")
    return [f"{kind}:{name.casefold()}" for kind in only for name in _names(visit, kind, visit.org)]


def _names(visit: Visit, kind: str, scope: Scope | None = None) -> list[str]:
    return [item.ref.name for item in visit.viewable(kinds()[kind].spec, scope)]


def _packages(visit: Visit) -> list[PackageSpec]:
    feeds = feeds_of(visit.scope) if visit.may("Packages.View") else []
    return [item.spec for feed in feeds for item in visit.catalog.all(PackageSpec, feed)]


def _folders(visit: Visit) -> list[str]:
    return [folder.folder for folder in visit.folders if folder.tenant == visit.scope.tenant]


_OPTIONS: dict[str, Callable[[Visit], list[str]]] = {
    "principals": principals,
    "policyOverrides": lambda visit: principals(visit, "user", "group"),
    "group.members": lambda visit: principals(visit, "user"),
    "tools.process": lambda visit: _names(visit, "process"),
    "process.package": lambda visit: sorted({package.name for package in _packages(visit)}),
    "process.entry": lambda visit: sorted({name for package in _packages(visit) for name in package.entry_points}),
    "command.command": lambda _: list(DEFAULT_COMMANDS),
    "tools.apiWorkflow": lambda visit: _names(visit, "apiWorkflow"),
    "tools.folder": _folders,
    "relay.folders": _folders,
    "relay.agents": principals,
    "remote.relay": lambda visit: _names(visit, "relay", visit.scope._replace(folder="")),
}
_ONE_OF = {"coded.process": "process", "connection": "connection"}
"""Fields that can only name a resource of this kind in the same folder. Every role may view these kinds."""
_PRESETS = {"virtual.members": member_presets, "platform.tools": tool_presets}


def suggest(visit: Visit, shape: Shape, root: str) -> None:
    for options, inner in by_path_suffix(_OPTIONS, shape, root):
        (inner.item if inner.control == "list" and inner.item else inner).options = options(visit)
    for kind, inner in by_path_suffix(_ONE_OF, shape, root):
        inner.control, inner.options, inner.hint = "choice", _names(visit, kind), "None"
    for add_presets, inner in by_path_suffix(_PRESETS, shape, root):
        add_presets(visit, inner)
