"""Reviewing and approving what has changed in a pinned server's tools."""

import difflib
import json
from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from trunkline_common.base.errors import Refusal
from trunkline_common.model.kinds.controls import Pin, PinsSpec
from trunkline_common.model.kinds.servers import pins_of
from trunkline_common.model.resource import Model, Ref

from ..actor import Actor
from ..audit.changes import change_event
from ..audit.refusals import refusals_recorded
from ..operations import get_server
from ..problems import CONFLICT

PERMISSION = "Tools.Approve"
_MAX_DIFF_LINES = 2000  # comparing takes quadratic time, and the server chooses the lines


class PendingTool(Model):
    name: str
    change: Literal["new", "changed"]
    digest: str = Field(description="Names this very definition, so that an approval covers only what was reviewed.")
    diff: str = Field(description="From the approved definition to this one, as a unified diff.")


class PinReview(Model):
    pinned: bool = Field(description="Whether `pinTools` is on.")
    approved: list[str]
    pending: list[PendingTool] = Field(description="Withheld from callers. A change is seen at a list or a call.")


def review(actor: Actor, ref: Ref) -> PinReview:
    """Only for those who may edit the server, since it shows tools that rules and pins hide from callers."""
    actor.require("MCPServers.Edit", ref.scope)
    server = get_server(actor, ref)
    pins = pins_of(actor.catalog, server) or PinsSpec()
    pending = [
        PendingTool(
            name=name,
            change="changed" if name in pins.approved else "new",
            digest=pin.digest,
            diff=_diff(pins.approved.get(name), pin),
        )
        for name, pin in sorted(pins.pending.items())
    ]
    return PinReview(pinned=server.spec.pin_tools, approved=sorted(pins.approved), pending=pending)


async def approve(actor: Actor, ref: Ref, digests: Mapping[str, str]) -> None:
    """Approve these tools, each as it was when it had that digest. All of them or none."""
    with refusals_recorded(actor, ref, "approve"):
        actor.require(PERMISSION, ref.scope)
    async with actor.catalog.change() as change:
        server = get_server(actor, ref)
        pins = pins_of(actor.catalog, server) or PinsSpec()
        chosen = {name: pin for name, pin in pins.pending.items() if digests.get(name) == pin.digest}
        for name, digest in digests.items():
            if name not in chosen and not pins.approves(name, digest):
                why = "has changed again since it was reviewed" if name in pins.pending else "is not awaiting approval"
                raise Refusal(CONFLICT, f"The tool {name[:128]!r} {why}.")
        if chosen:
            pending = {name: pin for name, pin in pins.pending.items() if name not in chosen}
            approved = PinsSpec(approved=pins.approved | chosen, pending=pending)
            await change.put(Ref(PinsSpec.kind.name, ref.scope, server.uid), approved)
            change.record(*(change_event(actor.caller, ref, "approve", name) for name in chosen))


def _diff(old: Pin | None, new: Pin) -> str:
    before, after = _lines(old) if old else [], _lines(new)
    if max(len(before), len(after)) > _MAX_DIFF_LINES:
        return "\n".join([*(f"-{line}" for line in before), *(f"+{line}" for line in after)])
    return "\n".join(list(difflib.unified_diff(before, after, lineterm=""))[2:])


def _lines(pin: Pin) -> list[str]:
    """Characters that a reviewer could not see, but a model would read, are shown as escapes."""
    if not pin.definition:
        return [f"(too large to keep; its digest is {pin.digest})"]
    text = json.dumps(json.loads(pin.definition), indent=2, ensure_ascii=False)
    return [
        line if line.isascii() and line.isprintable() else "".join(map(_visible, line)) for line in text.split("\n")
    ]


def _visible(character: str) -> str:
    variation_selector = "\ufe00" <= character <= "\ufe0f" or "\U000e0100" <= character <= "\U000e01ef"
    return character if character.isprintable() and not variation_selector else ascii(character)[1:-1]
