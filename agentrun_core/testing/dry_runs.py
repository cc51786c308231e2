"""Running a document on made-up answers, along as many of its paths as they can reach."""

from __future__ import annotations

import tempfile
import time
from collections import deque
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal

from agentrun_core.admission.validation import validate_document
from agentrun_core.admission.workflow import Workflow
from agentrun_core.document import nodes as n
from agentrun_core.document.predicates import Ask
from agentrun_core.document.tree import Place, gate_of, root_of
from agentrun_core.document.values import ABSENT, JsonObject
from agentrun_core.errors import LimitExceededError, WorkflowError
from agentrun_core.execution.observers import Event, Observer, Visit
from agentrun_core.execution.run import run_workflow
from agentrun_core.host.limits import Limits
from agentrun_core.host.policy import HookContext, Policy
from agentrun_core.testing.scripted import host_on
from agentrun_core.testing.synthesis import SynthesisError
from agentrun_core.testing.synthetic import Choices, Synthetic, hints_in

_MOST_VISITS = 20_000
_SPARE_RUNS = 200
_COMPLETED = ("", "completed")


@dataclass(frozen=True, slots=True, kw_only=True)
class DryRun:
    status: Literal["passed", "failed", "not_run"]
    """`passed`: a run completed and none failed. `not_run` proves nothing."""
    problems: tuple[str, ...] = ()
    stage: str | None = None
    skipped: str | None = None
    """Why the status is `not_run`."""
    runs: int = 0
    unreached: tuple[Place, ...] = ()
    warnings: tuple[str, ...] = ()

    def to_json(self) -> JsonObject:
        details = {
            "problems": list(self.problems),
            "stage": self.stage,
            "skipped": self.skipped,
            "unreached": [{"path": p.pointer, "label": p.label} for p in self.unreached],
            "warnings": list(self.warnings),
        }
        known = {name: value for name, value in details.items() if value}
        return {"ok": self.status != "failed", "status": self.status, **known}


def dry_run(document: object, input: object = ABSENT, *, seconds: float = 60) -> DryRun:
    """Runs a `Workflow`, or a document's JSON. Only `code` is real, and nothing is delivered."""
    plain = document.to_dict() if isinstance(document, Workflow) else document
    if issues := validate_document(plain, input).issues:
        return DryRun(status="failed", problems=tuple(map(str, issues)))
    with tempfile.TemporaryDirectory() as workspace:
        return _Search(_without_polls(Workflow(plain)), input, seconds, workspace).run()


def _without_polls(workflow: Workflow[Any, Any]) -> Workflow[Any, Any]:
    """A made-up result never changes, so there is nothing to wait for."""
    plain = workflow.to_dict()
    places = root_of(workflow.document).walk()
    polled = [place for place in places if isinstance(place.node, n.Call) and place.node.poll]
    for place in polled:
        del place.json_in(plain)["poll"]
    return Workflow(plain) if polled else workflow


class _Trail(Observer):
    """The nodes that one run reached, and the turns that it took."""

    def __init__(self) -> None:
        self.marks: set[tuple[str, Any]] = set()
        self.turns: dict[str, None] = {}
        self.collected: dict[str, None] = {}

    def enter(self, visit: Visit) -> None:
        if visit.kind != "run":
            self.marks.add((visit.place.pointer, "reached"))

    def event(self, event: Event) -> None:
        if event.type == "route.chosen":
            self.turns[f'"{event.label}" takes "{event.detail["value"]["taken"]}"'] = None

    def exit(self, visit: Visit) -> None:
        facts, pointer = visit.facts, visit.place.pointer
        if visit.kind == "decision" and "p_yes" in facts:
            self.marks.add((pointer, facts["p_yes"] >= facts["gte"]))
        elif visit.kind == "escalate" and facts.get("fired") is False:
            self.marks.add((pointer, "passed"))
        elif visit.kind == "item" and isinstance(visit.error, WorkflowError):
            self.collected[f'"{visit.label}" would collect a failure: {visit.error}'] = None


class _Search:
    """Changes one choice at a time, and builds on each run that came somewhere new."""

    def __init__(
        self, workflow: Workflow[Any, Any], input: object, seconds: float, workspace: str
    ) -> None:
        self._workflow = workflow
        self._input = input
        self._seconds = seconds
        self._ends = time.monotonic() + seconds
        self._workspace = workspace
        self._hints = hints_in(workflow.document)
        places = root_of(workflow.document).walk()
        self._places = [place for place in places if not isinstance(place.node, n.Chain)]
        self._marks: set[tuple[str, Any]] = set()
        self._offered: set[tuple[str, str]] = set()
        self._untried: deque[Choices] = deque([{}])
        self._combinations: deque[Choices] = deque()
        self._failures: dict[str, tuple[WorkflowError, _Trail]] = {}
        self._stops: dict[str, None] = {}
        self._warnings: dict[str, None] = {}
        self._obstacle: str | None = None

    def run(self) -> DryRun:
        goals: set[tuple[str, Any]] = {_COMPLETED}
        for place in self._places:
            sides = (True, False) if isinstance(gate_of(place.node), Ask) else ()
            goals.update((place.pointer, mark) for mark in ("reached", *sides))
        runs, most = 0, _SPARE_RUNS + len(goals)
        while runs < most and (queue := self._untried or self._combinations):
            if goals <= self._marks:
                break
            if time.monotonic() >= self._ends:
                self._obstacle = f"it ran out of time after {self._seconds:g} s"
                break
            self._try(queue.popleft())
            runs += 1
        return self._verdict(runs)

    def _try(self, choices: Choices) -> None:
        answers, trail = Synthetic(choices, self._hints), _Trail()
        try:
            self._run_once(answers, trail)
        except SynthesisError as error:
            self._obstacle = self._obstacle or str(error)
        except LimitExceededError as error:
            self._stops[f"a run reached its {error.limit} limit of {error.value:g}"] = None
        except WorkflowError as error:
            self._failures.setdefault(f"{error.label}: {error.summary}", (error, trail))
        else:
            self._warnings |= trail.collected
        came_further = not trail.marks <= self._marks
        self._marks |= trail.marks
        for choice, options in answers.offered.items():
            if choice not in choices and (came_further or choice not in self._offered):
                queue = self._combinations if choice in self._offered else self._untried
                # The latest choices go first: they are the nearest to what stopped the run.
                queue.extendleft({**choices, choice: taken} for taken in range(options - 1, 0, -1))
        self._offered.update(answers.offered)

    def _run_once(self, answers: Synthetic, trail: _Trail) -> None:
        workflow, visits = self._workflow, count(1)

        def on_visit(_context: HookContext) -> None:
            if next(visits) > _MOST_VISITS:
                raise LimitExceededError("step", _MOST_VISITS, "nothing")

        host = host_on(
            answers,
            workflow,
            deliver=False,
            workspace=self._workspace,
            policy=Policy(on_visit=on_visit),
            limits=Limits(seconds=max(0.001, self._ends - time.monotonic())),
        )
        given: Any = answers.input(workflow.document) if self._input is ABSENT else self._input
        result = run_workflow(workflow, given, host, observers=[answers, trail])
        if stop := result.escalation:
            self._stops[f'"{stop.label}" escalated as {stop.kind}'] = None
        else:
            trail.marks.add(_COMPLETED)

    def _verdict(self, runs: int) -> DryRun:
        unreached = (p for p in self._places if (p.pointer, "reached") not in self._marks)
        found: JsonObject = {
            "runs": runs,
            "unreached": tuple(unreached),
            "warnings": tuple(self._warnings),
        }
        if failures := list(self._failures.values()):
            problems = tuple(
                f"{error}, when {' and '.join(trail.turns)}" if trail.turns else str(error)
                for error, trail in failures
            )
            return DryRun(status="failed", problems=problems, stage=failures[0][0].stage, **found)
        if self._obstacle or _COMPLETED not in self._marks:
            skipped = self._obstacle or f"no run completed: {'; '.join(self._stops)}"
            return DryRun(status="not_run", skipped=skipped, **found)
        return DryRun(status="passed", **found)
