"""What the rules say of one call, for the pipeline, the audit trail and people."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from trunkline_common.base.errors import Reason, Refusal
from trunkline_common.model.kinds.rules import Subject
from trunkline_common.model.policy import PlacedRule, PolicyLevel
from trunkline_common.protocol.audit import Decision
from trunkline_common.protocol.caller import UNKNOWN_GROUPS, Caller

TOOL_DENIED = Reason("tool_denied", 403, "The `rules` of some level refuse this use of the tool, prompt or resource.")


class Finding(NamedTuple):
    """What one rule says, or that a level has allow rules and none covers the call."""

    level: PolicyLevel
    placed: PlacedRule | None
    verdict: str
    """The rule's effect, or `error`."""
    enforced: bool
    message: str | None = None
    fault: str | None = None
    unmet: int | None = None
    """Where no allow rule covers the call: the number of one that would, if its condition held."""

    @property
    def refuses(self) -> bool:
        return self.enforced and self.verdict in ("deny", "error")

    @property
    def decision(self) -> Decision:
        return Decision(
            step="rules",
            verdict=self.verdict,
            level=self.level.name,
            rule=self.placed.number if self.placed else None,
            mode="enforce" if self.enforced else "log",
        )

    def in_words(self, subject: Subject) -> str:
        at_server = self.level.resource.ref.kind == "server"
        trial = "" if self.enforced else "Logged only: "
        if self.placed is None:
            level = "server" if at_server else self.level.name
            if self.unmet:
                return f"{trial}The {level} has allow rules, and the condition of rule {self.unmet} does not hold."
            return f"{trial}The {level} has allow rules, and none covers this caller and {subject.kind}."
        rule = self.placed.rule
        name = f"{trial}Rule {self.placed.number}" + ("" if at_server else f" of the {self.level.name}")
        if self.fault:
            return f"{name} cannot be applied: {self.fault}."
        what, whom = ", ".join(rule.globs(subject.kind)), ", ".join(rule.principals)
        when = f" when {' '.join(rule.when.split())}" if rule.when else ""
        if self.verdict == "approve":
            return f"{name} asks for approval of {what} for {whom}{when}."
        return f"{name} {'allows' if self.verdict == 'allow' else 'denies'} {what} to {whom}{when}."


@dataclass(frozen=True)
class Judgement:
    findings: tuple[Finding, ...]
    subject: Subject

    @cached_property
    def denial(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.refuses), None)

    @property
    def allowed(self) -> bool:
        """It may still need `approvals`."""
        return self.denial is None

    @cached_property
    def approvals(self) -> tuple[PlacedRule, ...]:
        """The enforced `approve` rules that the call meets, from the organization down."""
        asking = (each.placed for each in self.findings if each.enforced and each.verdict == "approve")
        return tuple({(placed.level.name, placed.number): placed for placed in asking if placed}.values())

    @cached_property
    def decisions(self) -> tuple[Decision, ...]:
        """For a refused call: what would also have been logged, and then the one finding that refuses it."""
        if self.denial is None:
            return tuple(finding.decision for finding in self.findings)
        return (*(finding.decision for finding in self.findings if not finding.enforced), self.denial.decision)

    def enforce(self, caller: Caller) -> None:
        if (denial := self.denial) is None:
            return
        kind, name, _ = self.subject
        who = f"{caller.principal}, started by {caller.started_by}," if caller.starter else caller.principal
        whose = "server's rules" if denial.level.resource.ref.kind == "server" else f"rules of the {denial.level.name}"
        if name is None:
            sentences = [f"The call must name its {kind} with a string that the rules can judge."]
        else:
            conditional = " in this way" if denial.unmet or (denial.placed and denial.placed.rule.when) else ""
            sentences = [f"The {whose} do not let {who} use the {kind} {name[:128]!r}{conditional}."]
            sentences += [denial.in_words(self.subject)] if denial.fault else []
        if (
            UNKNOWN_GROUPS in (caller.starter or caller).groups
            and denial.placed
            and denial.placed.rule.restricts_a_group
        ):
            sentences.append("The identity provider sent no groups claim, so a deny on any group applies.")
        data = {"level": denial.level.name} | ({"rule": denial.placed.number} if denial.placed else {})
        raise Refusal(TOOL_DENIED, " ".join(filter(None, (*sentences, denial.message))), data=data)

    def in_words(self) -> str:
        shown = [each for each in self.findings if self.denial is None or each is self.denial or not each.enforced]
        sentences = dict.fromkeys(finding.in_words(self.subject) for finding in shown)
        nothing = None if any(finding.enforced for finding in shown) else "No rule denies it."
        return " ".join(filter(None, (nothing, *sentences, self.denial and self.denial.message)))
