"""What `run` and `demo` share: one run with its progress and traces, and how its end is shown."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from typing import Any

from agentrun_command.engines import EngineName, runner_for
from agentrun_command.output import ESCALATED, FAILURE, SUCCESS, note, say_json
from agentrun_command.progress import showing_progress
from agentrun_core.admission.workflow import Workflow
from agentrun_core.document.values import JsonObject
from agentrun_core.errors import WorkflowError
from agentrun_core.execution.observers import Observer, Visit
from agentrun_core.execution.result import RunResult
from agentrun_core.execution.run import Run
from agentrun_core.host.host import Host
from agentrun_otel import auto_tracing


@dataclass
class Ending(Observer):
    """How a run ended, and the ids that it had by then."""

    pin: str | None = None
    ids: JsonObject = field(default_factory=dict)
    outcome: RunResult[Any] | WorkflowError | None = None
    started: bool = False

    def exit(self, visit: Visit) -> None:
        if visit.kind == "run":
            self.started = True
            self.ids = {k: v for k, v in visit.facts.items() if k in ("flow_run_id", "trace_id")}

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Keeps a failure, and keeps what a host prints out of the result."""
        try:
            with redirect_stdout(sys.stderr):
                yield
        except WorkflowError as error:
            self.outcome = error

    def show(self, *, as_json: bool) -> int:
        outcome = self.outcome
        assert outcome is not None
        if isinstance(outcome, WorkflowError):
            note(f"error: {outcome}")
            if as_json:
                say_json(
                    {"status": "failed", "pin": self.pin, "error": outcome.to_json(), **self.ids}
                )
            return FAILURE
        result = outcome.to_json()
        if stop := outcome.escalation:
            note(str(stop))
        if outcome.receipt and (url := outcome.receipt.get("url")):
            note(f"Delivered {url}")
        if as_json:
            say_json(result)
        elif shown := next(
            (key for key in ("output", "escalation", "state") if key in result), None
        ):
            say_json(result[shown])
        return ESCALATED if outcome.escalation else SUCCESS


def execute(
    ending: Ending,
    workflow: Workflow[Any, Any],
    input: object,
    host: Host,
    engine: EngineName,
    observers: Sequence[Observer] = (),
    **options: Any,
) -> None:
    Run(workflow, input, host, slice=options.get("slice"))  # refuse before a server has to start
    with auto_tracing() as tracing, runner_for(engine) as runner, showing_progress() as progress:
        everyone = [*tracing, *observers, ending, progress]
        ending.outcome = runner(workflow, input, host, observers=everyone, **options)
