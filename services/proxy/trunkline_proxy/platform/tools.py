"""Works out a server's tools from its spec and its targets."""

import hashlib
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from trunkline_common.base.errors import Failure
from trunkline_common.model.kinds.platform import CANCEL_TOOL, RESULT_TOOL, PlatformServer, TargetKind
from trunkline_common.model.resource import Resource, Scope, Tree
from trunkline_common.protocol.caller import Caller
from trunkline_policy import access

from .targets import Artifact, Target

_LONGEST_NAME = 64


@dataclass(frozen=True)
class Tool:
    name: str
    target: Target
    folder: Scope
    target_name: str
    description: str | None = None

    def visible_to(self, tree: Tree, caller: Caller) -> bool:
        try:
            access.require(tree, caller, self.folder, self.target.permissions[0])
        except Failure:
            return False
        return True

    async def describe(self) -> Artifact | None:
        return await self.target.describe(self.folder, self.target_name)

    async def listing(self) -> dict[str, Any] | None:
        """Its entry in `tools/list`. None while its target is missing."""
        try:
            artifact = await self.describe()
        except Failure:
            return None
        if artifact is None:
            return None
        entry = {
            "name": self.name,
            "title": artifact.title,
            "description": self.description or artifact.description,
            "inputSchema": artifact.input_schema,
            "outputSchema": artifact.output_schema,
            "annotations": artifact.annotations,
        }
        return {key: value for key, value in entry.items() if value}


class Tools:
    def __init__(self, target_of: Callable[[TargetKind], Target], handles: Target) -> None:
        """`handles` has the two tools that go with long-running ones."""
        self._target_of, self._handles = target_of, handles

    async def all(self, server: Resource[PlatformServer]) -> list[Tool]:
        """By name. A tool that is named outright beats one that a `*` gives."""
        tools: dict[str, Tool] = {}
        for name in sorted(server.spec.tools, key=lambda name: (not name.endswith("*"), len(name), name)):
            with suppress(Failure):
                tools |= {tool.name: tool for tool in await self._declared(server, name)}
        tools = {name: tool for name, tool in tools.items() if not _disabled(server, name)}
        processes = [tools[name] for name, tool in server.spec.tools.items() if tool.process and tool.enabled]
        for process in processes:
            with suppress(Failure):
                if (found := await process.describe()) and found.long_running:
                    tools |= {name: self._handle_tool(server, name) for name in (RESULT_TOOL, CANCEL_TOOL)}
                    break
        return [tools[name] for name in sorted(tools)]

    async def find(self, server: Resource[PlatformServer], name: str) -> Tool | None:
        declared = server.spec.tools
        if name in (RESULT_TOOL, CANCEL_TOOL):  # a handle outlives the tool that gave it
            return self._handle_tool(server, name)
        patterns = [key for key in declared if key.endswith("*") and name.startswith(key[:-1])]
        for key in [name] if name in declared and not name.endswith("*") else sorted(patterns, key=len, reverse=True):
            if found := await self._declared(server, key, only=name):
                return found[0]
        return None

    def _handle_tool(self, server: Resource[PlatformServer], name: str) -> Tool:
        return Tool(name, self._handles, server.ref.scope, name)

    async def _declared(self, server: Resource[PlatformServer], key: str, only: str | None = None) -> list[Tool]:
        declared = server.spec.tools[key]
        if not declared.enabled:
            return []
        (kind, name), folder = declared.target, declared.place(server.ref)
        target = self._target_of(kind)
        if not key.endswith("*"):
            return [Tool(key, target, folder, name, declared.description)]
        holder = name.removesuffix(".*")
        members = _named(key[:-1], tuple(await target.members(folder, holder)))
        chosen = members if only is None else members.keys() & {only}
        return [Tool(tool, target, folder, f"{holder}.{members[tool]}") for tool in chosen]


def _disabled(server: Resource[PlatformServer], name: str) -> bool:
    return name in server.spec.tools and not server.spec.tools[name].enabled


@lru_cache(64)
def _named(prefix: str, members: tuple[str, ...]) -> Mapping[str, str]:
    """Each member by its tool name. That depends on no other member, so a name never comes to mean another."""
    names = {}
    for member in members:
        name = prefix + member
        if not re.fullmatch(rf"[A-Za-z0-9_-]{{1,{_LONGEST_NAME}}}", name) or name in (RESULT_TOOL, CANCEL_TOOL):
            digest = hashlib.sha256(member.encode(errors="replace")).hexdigest()[:8]
            name = f"{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[: _LONGEST_NAME - 9]}_{digest}"
        names[name] = member
    return names
