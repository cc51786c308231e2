"""What a run that did not fail gives back."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, Generic, Literal

from agentrun_core.admission.workflow import OutputT
from agentrun_core.document.files import FilePath
from agentrun_core.document.values import ABSENT, JsonObject
from agentrun_core.host.limits import Usage
from agentrun_core.host.requests import Escalation
from agentrun_core.journal.recovery import Recovery
from agentrun_core.journal.stores import JournalStore


class RunResult(Generic[OutputT]):
    """Not a dataclass, because Prefect would walk all the state of one."""

    def __init__(
        self,
        *,
        status: Literal["complete", "escalated"],
        pin: str,
        run_id: str,
        state: JsonObject,
        usage: Usage,
        output: Any = ABSENT,
        escalation: Escalation | None = None,
        receipt: JsonObject | None = None,
        focus: JsonObject | None = None,
        trace_id: str | None = None,
        flow_run_id: str | None = None,
    ) -> None:
        self.status = status
        self.pin = pin
        self.run_id = run_id
        self.state = state
        """The final state. A result that was read from a journal has none."""
        self.usage = usage
        self._json_output = output
        self.output: OutputT = None if output is ABSENT else output  # type: ignore[assignment]
        """None after an escalation or a slice."""
        self.escalation = escalation
        self.receipt = receipt
        """The artifact's `label`, `type`, `filename`, `size` and `sha256`, and where it went."""
        self.focus = focus
        """The labels that a slice ran `from` and `to`."""
        self.trace_id = trace_id
        self.flow_run_id = flow_run_id

    @property
    def host(self) -> JsonObject | None:
        """What the host's `decode_submission` collected."""
        return self.state.get("$host") or None

    def to_json(self) -> JsonObject:
        """Everything but the state, which only a slice includes."""
        optional = {
            "escalation": self.escalation and self.escalation.to_json(),
            "receipt": self.receipt,
            "focus": self.focus,
            "state": self.state if self.focus else None,
            "trace_id": self.trace_id,
            "flow_run_id": self.flow_run_id,
        }
        return {
            "status": self.status,
            "pin": self.pin,
            **({} if self._json_output is ABSENT else {"output": self._json_output}),
            **{name: value for name, value in optional.items() if value is not None},
            "run_id": self.run_id,
            "usage": dataclasses.asdict(self.usage),
        }

    @classmethod
    def from_json(cls, value: JsonObject) -> RunResult[Any]:
        fields = {"state": {}, **value, "usage": Usage(**value["usage"])}
        if "escalation" in value:
            fields["escalation"] = Escalation(**value["escalation"], state={})
        return cls(**fields)

    def __repr__(self) -> str:
        return f"<RunResult {self.status} pin={self.pin[:12]}>"


Runner = Callable[..., RunResult[Any]]
"""A function that is called as `run_workflow` is."""


def read_result(journal: FilePath | JournalStore, key: str | None = None) -> RunResult[Any]:
    """A finished run's result, without its state."""
    return RunResult.from_json(Recovery(journal).result(key))
