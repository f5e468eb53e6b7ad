"""The levels that bind one server: its organization, its tenant, the folders around it, and itself."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

from .globs import any_glob
from .kinds.guards import Guard
from .kinds.platform import PlatformServer
from .kinds.policy import PolicySpec
from .kinds.rules import Rule, Subject
from .kinds.search import SearchServer
from .kinds.servers import Server
from .quotas import Quota, quotas_of
from .resource import Ref, Resource, Scope, Spec

Find = Callable[[Ref], Resource[Spec] | None]


class PolicyLevel(NamedTuple):
    name: str
    """`organization`, `tenant NAME`, `folder PATH` or `server NAME`."""
    resource: Resource[PolicySpec]
    tools: tuple[str, ...] | None = None
    """The only tools that it binds, where a platform or virtual server offers those of several folders."""

    def binds(self, subject: Subject) -> bool:
        if self.tools is None:
            return True
        return subject.kind == "tool" and any_glob(self.tools).match(subject.name or "") is not None


class PlacedRule(NamedTuple):
    level: PolicyLevel
    number: int
    """At its level, from 1."""
    rule: Rule


class PlacedGuard(NamedTuple):
    level: PolicyLevel
    number: int
    """At its level, from 1."""
    guard: Guard


class PlacedQuota(NamedTuple):
    level: PolicyLevel
    quota: Quota


class Naming(NamedTuple):
    """One name of what a call uses, and the rules that judge it under that name."""

    subject: Subject
    rules: Sequence[PlacedRule]
    alias: Subject | None = None
    """Another name by which a rule covers it. Whoever edits the server chooses it, so it meets no allow from above."""

    def is_covered(self, placed: PlacedRule, principals: Sequence[str]) -> bool:
        level, _, rule = placed
        if rule.covers(principals, self.subject):
            return True
        may_use_alias = rule.effect != "allow" or level.resource.ref.kind == "server"
        return may_use_alias and self.alias is not None and rule.covers(principals, self.alias)


class Policy:
    """Get it from `Index.policy_of`. Levels and what they set are in order from the organization down."""

    def __init__(self, server: Server, find: Find) -> None:
        self.server = server
        around = () if isinstance(server.spec, SearchServer) else _levels_around(server, find)
        self.levels = (*around, PolicyLevel(f"server {server.ref.name}", server))
        self.rules = tuple(
            placed
            for level in self.levels
            for number, rule in enumerate(level.resource.spec.rules, 1)
            if self._has_rule(placed := PlacedRule(level, number, rule))
        )
        self.guards = tuple(
            bound
            for level in self.levels
            for number, guard in enumerate(level.resource.spec.guards, 1)
            if (bound := self._place_guard(PlacedGuard(level, number, guard)))
        )
        quotas = (PlacedQuota(level, quota) for level in self.levels for quota in quotas_of(level.resource))
        self.quotas = tuple(filter(self._has_quota, quotas))
        rules = [each.rule for each in self.rules]
        self.asks_for_approval = any(rule.effect == "approve" for rule in rules)
        self.decides_by_names = any(not rule.when or rule.effect == "allow" for rule in rules)
        """Whether names alone may decide. An allow rule shuts out the names that it lacks, whatever its condition."""
        self.reads_arguments = bool(self.guards) or self.asks_for_approval or any(rule.when for rule in rules)
        self.masks_names = any(not each.guard.url and each.guard.action != "log" for each in self.guards)
        """Whether the audit trail may name a URI only once the detectors have masked it."""
        self.restricts_besides_tools = any(
            rule.restricts and (rule.globs("prompt") or rule.globs("resource")) for rule in rules
        )

    def namings(self, subject: Subject) -> Iterator[Naming]:
        """A call must pass under each."""
        yield Naming(subject, self.rules)

    def quotas_for(self, tool: str | None) -> Iterator[PlacedQuota]:
        return (each for each in self.quotas if each.quota.covers(tool) and each.level.binds(Subject("tool", tool)))

    def _has_rule(self, placed: PlacedRule) -> bool:
        return not placed.rule.servers or placed.rule.names_server(self.server.ref.name)

    def _has_quota(self, placed: PlacedQuota) -> bool:
        return True

    def _place_guard(self, placed: PlacedGuard) -> PlacedGuard | None:
        return placed if not placed.guard.servers or placed.guard.names_server(self.server.ref.name) else None


def _levels_around(server: Server, find: Find) -> Iterator[PolicyLevel]:
    org, tenant, _ = home = server.ref.scope
    places: list[tuple[str, Ref, tuple[str, ...] | None]] = [
        ("organization", Ref("org", Scope(), org), None),
        (f"tenant {tenant}", Ref("tenant", Scope(org), tenant), None),
    ]
    folders: dict[Scope, tuple[str, ...] | None] = dict.fromkeys(reversed(list(home.folders_upward())))
    for tool, declared in server.spec.tools.items() if isinstance(server.spec, PlatformServer) else ():
        for folder in declared.target_folder(server.ref).folders_upward():
            if (tools := folders.get(folder, ())) is not None:
                folders[folder] = (*tools, tool)
    for folder, tools in folders.items():
        parent, _, name = folder.folder.rpartition("/")
        places.append((f"folder {folder.folder}", Ref("folder", folder._replace(folder=parent), name), tools))
    for name, ref, tools in places:
        if found := find(ref):
            yield PolicyLevel(name, cast("Resource[PolicySpec]", found), tools)
