"""A tool's annotations, for judging a call that is not being made."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from trunkline_common.base.errors import Failure
from trunkline_common.calls.known_tools import KnownTools
from trunkline_common.model.kinds.servers import Server
from trunkline_common.service.node import Node
from trunkline_policy.definitions import LIST_SECONDS, annotations_in, approved_definition, by_name, definition_in
from trunkline_policy.rules.conditions import condition_of
from trunkline_policy.rules.residuals import Annotations
from trunkline_policy.step import CALL_TOOL, Attempt

from ..actor import Actor
from ..inspected_server import InspectedServer


async def known_annotations(actor: Actor, attempt: Attempt) -> Annotations:
    """The pinned ones, or those that the server was last seen to list."""
    server, name = attempt.server, attempt.name or ""
    if attempt.method != CALL_TOOL:
        return None
    if approved := approved_definition(actor.catalog, server, name):
        return annotations_in(approved)
    known = KnownTools(actor.store, actor.catalog)
    with suppress(Failure):  # such as a caller who has yet to connect an account
        if listed := await known.get(known.view(server, attempt.caller)):
            return annotations_in(definition_in(by_name(listed.tools), name))
    return None


class AnnotationFinder(NamedTuple):
    """Lists the tools where a real call would, but only ever as the actor."""

    actor: Actor
    node: Node
    token: str | None

    async def find(self, attempt: Attempt, *through: Server) -> Annotations:
        """`through` is a virtual server that the call passes first."""
        actor, server, name = self.actor, attempt.server, attempt.name or ""
        rules = (placed.rule for each in (server, *through) for placed in actor.catalog.policy_of(each).rules)
        if attempt.method != CALL_TOOL or not any(condition_of(rule.when or "").reads_annotations for rule in rules):
            return None
        if not approved_definition(actor.catalog, server, name):
            with suppress(Failure, TimeoutError):
                view = KnownTools(actor.store, actor.catalog).view(server, attempt.caller)
                if view.is_shared or attempt.caller.uid == actor.caller.uid:
                    async with asyncio.timeout(LIST_SECONDS):
                        inspected = InspectedServer(self.node, actor.caller, server, self.token, answers=False)
                        tools, _ = await inspected.tools()
                    if name in tools:  # if not, the actor's rules may have hidden it
                        return annotations_in(tools[name])
        return await known_annotations(actor, attempt)
