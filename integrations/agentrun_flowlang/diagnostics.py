"""Faults in a source file, and how they are shown."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple
from unicodedata import combining, east_asian_width

from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.errors import WorkflowError
from agentrun_flowlang.bounds import MAX_DIAGNOSTICS

_EXCERPT_CHARACTERS = 160


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """Lines and columns count from 1, and columns count characters."""

    file: str
    line: int
    column: int
    message: str
    fix: str
    source_line: str

    def __str__(self) -> str:
        start = max(0, self.column - _EXCERPT_CHARACTERS * 3 // 4)
        excerpt = self.source_line[start : start + _EXCERPT_CHARACTERS]
        shown = "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in excerpt)
        indent = sum(map(_width, shown[: self.column - 1 - start]))
        margin = " " * len(str(self.line))
        return (
            f"{self.file}:{self.line}:{self.column}: {self.message}\n"
            f"  {self.line} | {shown}\n"
            f"  {margin} | {' ' * indent}^\n"
            f"  {margin} fix: {self.fix}"
        )


def _width(character: str) -> int:
    return 0 if combining(character) else 2 if east_asian_width(character) in "WF" else 1


class FlowCompileError(WorkflowError):
    """The source is not a valid program. Nothing has run."""

    code = "flow_invalid"
    stage = "compile"

    def __init__(self, diagnostics: Sequence[Diagnostic], *, more: bool = False) -> None:
        count = f"{len(diagnostics)} error{'s' if len(diagnostics) > 1 else ''}"
        heading = f"{diagnostics[0].file} has {'more than ' if more else ''}{count}:"
        super().__init__("\n\n".join([heading, *map(str, diagnostics)]))
        self.diagnostics = tuple(diagnostics)

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "diagnostics": list(map(asdict, self.diagnostics))}


class Fault(NamedTuple):
    at: int
    message: str
    fix: str


class Source:
    """A file's text, and the faults found in it so far. A position is an offset into the text."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self.text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        self.faults: list[Fault] = []
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", self.text))]

    def locate(self, at: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, at)
        return line, at - self._line_starts[line - 1] + 1

    @property
    def is_full(self) -> bool:
        return len(self.faults) > MAX_DIAGNOSTICS

    def report(self, at: int, message: str, fix: str) -> None:
        if not self.is_full and all(fault[:2] != (at, message) for fault in self.faults):
            self.faults.append(Fault(at, message, fix))

    def report_unknown(
        self, at: int, message: str, name: str, known: Iterable[str], fix: str
    ) -> None:
        """Suggests the nearest known name, and `fix` if none is near."""
        if not self.is_full:
            self.report(at, message, did_you_mean(name, known).removeprefix("; ") or fix)

    def fatal(self, at: int, message: str, fix: str) -> FlowCompileError:
        """For a fault that compiling cannot go on from."""
        self.report(at, message, fix)
        return self.error()

    def error(self) -> FlowCompileError:
        diagnostics = []
        for at, message, fix in sorted(self.faults)[:MAX_DIAGNOSTICS]:
            line, column = self.locate(at)
            text = self.text[at - column + 1 :].partition("\n")[0]
            diagnostics.append(Diagnostic(self.name, line, column, message, fix, text))
        return FlowCompileError(diagnostics, more=self.is_full)
