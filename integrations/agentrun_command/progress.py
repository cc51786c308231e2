"""A run's progress on standard error: a line for each step, and on a terminal what is running."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from agentrun_command.output import printable
from agentrun_core.document.tree import position_of
from agentrun_core.execution.observers import Observer, Visit

_STEPS = frozenset(
    {"agent", "decide", "extract", "report", "judge", "pick", "sift", "call", "decision"}
)
_MARKS = {"ok": ("✓", "green"), "failed": ("✗", "red"), "escalated": ("!", "yellow")}
_MOST_LINES = 200
_MOST_RUNNING = 8


class Progress(Observer):
    def __init__(self, console: Console) -> None:
        self._console = console
        self._running: dict[Visit, float] = {}
        self._finished = 0
        self._spinner = Spinner("dots")

    def enter(self, visit: Visit) -> None:
        if visit.kind in _STEPS:
            self._running[visit] = time.perf_counter()
        elif visit.kind == "run" and (flow_run_id := visit.facts.get("flow_run_id")):
            self._console.print(Text(f"Flow run {flow_run_id}", "dim"))

    def exit(self, visit: Visit) -> None:
        if visit.kind == "escalate" and visit.status == "escalated":
            self._print(visit, "escalated")
        elif (started := self._running.pop(visit, None)) is not None:
            self._finished += 1
            if self._finished <= _MOST_LINES:
                took = "replayed" if visit.replayed else f"{time.perf_counter() - started:.2f} s"
                kept = (
                    "kept {kept} of {items}, ".format(**visit.facts)
                    if "kept" in visit.facts
                    else ""
                )
                self._print(visit, kept + took)
            elif self._finished == _MOST_LINES + 1:
                self._console.print(Text("Later steps are not listed.", "dim"))

    def _print(self, visit: Visit, remark: str) -> None:
        mark = _MARKS.get(visit.status, ("-", "dim"))
        self._console.print(
            Text.assemble(mark, f" {_name(visit)}  ", (f"{visit.kind}, {remark}", "dim"))
        )

    def __rich__(self) -> Group:
        running = list(self._running)
        self._spinner.update(
            text=Text(f"{self._finished} steps done, {len(running)} running", "dim")
        )
        return Group(
            *(Text(f"  {_name(v)}") for v in islice(running, _MOST_RUNNING)), self._spinner
        )


def _name(visit: Visit) -> str:
    return printable(visit.label).replace("\n", " ") + position_of(visit.path)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    progress = Progress(console)
    if not sys.stderr.isatty():
        yield progress
        return
    with Live(progress, console=console, transient=True, redirect_stdout=False):
        yield progress
