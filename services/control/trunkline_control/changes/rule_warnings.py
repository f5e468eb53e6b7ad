"""Finds rules that match nothing that is known. A misspelled deny would deny nothing, and nobody would notice."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError

from trunkline_common.calls.known_tools import KnownTools
from trunkline_common.model.kinds.platform import PlatformServer
from trunkline_common.model.kinds.principals import missing_principal
from trunkline_common.model.kinds.rules import Rule, Subject
from trunkline_common.model.kinds.self_hosted import SelfHostedServer
from trunkline_common.model.kinds.servers import Server, ServerSpec
from trunkline_common.model.pins import pins_of
from trunkline_common.model.resource import Problem, Ref
from trunkline_common.model.unreadable import UnreadableRow
from trunkline_common.store.database import UNAVAILABLE
from trunkline_policy.rules.spellings import misspelled_hints, principals_in

from ..actor import Actor
from .declarations import Declaration

_read_rules = TypeAdapter(list[Rule]).validate_python


def rules_in(fields: Mapping[str, Any]) -> list[Rule]:
    """None of them if one cannot be read, as when YAML took a name for a number."""
    try:
        return _read_rules(fields.get("rules") or [])
    except ValidationError:
        return []


class RuleWarnings:
    """For one request. Of a server that has never listed its tools, little can be said."""

    def __init__(self, actor: Actor, declared: Sequence[Declaration] = ()) -> None:
        """`declared` is what a manifest has, which after a dry run is not in the catalog."""
        self._catalog, self._declared = actor.catalog, declared
        self._known = KnownTools(actor.store, actor.catalog)
        self._names: dict[Server, set[str]] = {}

    async def of_manifest(self) -> list[str]:
        found: list[str] = []
        for each in self._declared:
            found += [f"{each.ref}: {text}" for text in await self.of_level(each.ref, rules_in(each.fields))]
        return found

    async def of_level(self, ref: Ref, rules: Sequence[Rule]) -> list[str]:
        found: list[str] = []
        with suppress(UnreadableRow, *UNAVAILABLE):
            for number, rule in enumerate(rules, 1):
                texts = (await self._warning(ref, rule), *self._condition_warnings(ref, rule.when or ""))
                found += [f"Rule {number} {text}." for text in texts if text]
        return found

    async def idle_restrictions(self, level: Ref, rules: Sequence[Rule], before: Sequence[Rule]) -> list[Problem]:
        """New rules that were meant to restrict several tools, and take them as one name. A form refuses these."""
        found = []
        for number, rule in enumerate(rules):
            if rule.effect != "allow" and rule not in before and _run_together(rule.tools):
                servers = (self._catalog.get(ServerSpec, ref.scope, ref.name) for ref in self._servers_at(level))
                known = {name for server in servers if server for name in await self._tools_of(server)}
                if text := _run_together(rule.tools, known):
                    found.append(Problem(("rules", number, "tools"), f"{text}. For a space in a name, write ?"))
        return found

    async def _warning(self, level: Ref, rule: Rule) -> str | None:
        if not (rule.servers or rule.tools):
            return _run_together(rule.prompts)
        refs = [ref for ref in self._servers_at(level) if not rule.servers or rule.names_server(ref.name)]
        if rule.servers and not refs:
            return f"matches no server: {', '.join(rule.servers)}"
        known: set[str] = set()
        for ref in refs if rule.tools else ():
            server = self._catalog.get(ServerSpec, ref.scope, ref.name)
            known = await self._tools_of(server) or known if server else known
            if any(rule.names(Subject("tool", name)) for name in known):
                misspelled = _misspelled(rule, known) if level.kind == "server" else None
                return _run_together([*rule.tools, *rule.prompts], known) or misspelled
        unmatched = f"matches no known tool: {', '.join(rule.tools)}" if known else None
        return _run_together([*rule.tools, *rule.prompts], known) or unmatched

    def _condition_warnings(self, level: Ref, when: str) -> Iterator[str]:
        for principal in principals_in(when):
            kind, _, name = principal.partition(":")
            if kind not in ("user", "group", "app", "job"):
                yield f'compares the caller with "{principal}", which does not begin with user:, app: or job:'
            elif kind != "job" and (kind, name) not in self._declared_names:
                for problem in missing_principal(principal, level._replace(scope=level.inside), self._catalog):
                    yield f"has a condition on {principal}, but {problem.text}"
        for name, hint in misspelled_hints(when).items():
            yield f"reads the annotation {name}, which servers call {hint}"

    @cached_property
    def _declared_names(self) -> set[tuple[str, str]]:
        return {(each.ref.kind, each.ref.name.lower()) for each in self._declared}

    def _servers_at(self, level: Ref) -> list[Ref]:
        if level.kind == "server":
            return [level]
        declared = (each.ref for each in self._declared if each.ref.kind == "server")
        stored = (server.ref for server in self._catalog.below(ServerSpec, level.inside))
        return [*stored, *(ref for ref in declared if level.inside.contains(ref.scope))]

    async def _tools_of(self, server: Server) -> set[str]:
        if server not in self._names:
            names, spec = await self._known.names(server) or set(), server.spec
            if pins := pins_of(self._catalog, server):
                names |= {*pins.approved, *pins.pending}
            if isinstance(spec, SelfHostedServer):
                names |= {tool.name for tool in spec.tools}
            elif isinstance(spec, PlatformServer) and not any("*" in name for name in spec.tools):
                names |= spec.tools.keys()
            self._names[server] = names
        return self._names[server]


def _run_together(names: Sequence[str], known: Collection[str] = ()) -> str | None:
    """MCP advises against spaces and commas in a name, so this needs no list of the server's tools."""
    name = next((name for name in names if re.search(r"[\s,]", name) and "[" not in name and name not in known), None)
    return name and f'takes "{name}" as one name. For several, write {", ".join(name.replace(",", " ").split())}'


def _misspelled(rule: Rule, known: set[str]) -> str | None:
    """A glob may be meant for tools to come, but a plain name is meant for one that is there."""
    folded = {name.lower() for name in known}
    unknown = [name for name in rule.tools if not re.search(r"[*?[]", name) and name.lower() not in folded]
    return f"names what is no known tool: {', '.join(unknown)}" if unknown else None
