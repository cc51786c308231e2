"""The two ways that control leaves a node without a failure."""

from __future__ import annotations

from dataclasses import replace

from agentrun_core.document.values import JsonObject
from agentrun_core.host.requests import Escalation

DECISION_KINDS = ("decision_refused", "decision_interrupted")


class Escalated(Exception):
    """Carries an escalation up to the root."""

    def __init__(self, escalation: Escalation, *, gate: bool = False) -> None:
        super().__init__(escalation.kind)
        self.escalation = escalation
        self.gate = gate
        """Whether an `escalate` node fired, which an approval can overrule."""

    @property
    def undecided(self) -> bool:
        """Whether a judge refused to answer, or its answer was lost."""
        return self.escalation.stage == "decision" and self.escalation.kind in DECISION_KINDS

    def seen_from(self, state: JsonObject) -> Escalated:
        return Escalated(replace(self.escalation, state=state), gate=self.gate)


class Halted(BaseException):
    """A step did not start, because something else has already stopped the run."""
