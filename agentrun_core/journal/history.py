"""What a log's records add up to. Every type of record has its meaning here."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from agentrun_core.document.values import ABSENT, JsonObject
from agentrun_core.journal.segments import Segment, read_logs
from agentrun_core.journal.stores import JournalStore


@dataclass(slots=True)
class Write:
    """A write that was claimed, and so may have been sent."""

    claim: JsonObject
    """`id`, `path`, `label`, `tool`, `key` and `request`."""
    writer: str
    outcome: Literal["unknown", "done", "unchanged", "invalid"] = "unknown"
    value: Any = None
    """The result when done; the problems with it when invalid."""
    late: Any = ABSENT
    """A result that came after the deadline. It is evidence, and settles nothing."""
    reconciled: bool = False
    """Whether the outcome is a person's word."""


@dataclass(slots=True)
class History:
    start: JsonObject | None = None
    """Binds the log to a `workflow` name, `pin`, `input`, `sop` and `run` id."""
    owner: JsonObject | None = None
    """The newest attempt, until it ends."""
    owners: list[JsonObject] = field(default_factory=list)
    """Every attempt, in order."""
    dead: list[JsonObject] = field(default_factory=list)
    """The attempts that were taken over before they ended."""
    unrelated: bool = False
    """Whether a person said that no later run is this same work under another input."""
    results: dict[str, JsonObject] = field(default_factory=dict)
    """By execution path; or by a path and `#name`, for a value that is not a step's result."""
    failures: dict[str, JsonObject] = field(default_factory=dict)
    writes: dict[str, dict[str, Write]] = field(default_factory=dict)
    """By execution path, then by id: the path, with `#n` for a poll's or an agent's nth call."""
    submissions: dict[str, Any] = field(default_factory=dict)
    """What a person submitted for an interrupted agent, by execution path."""
    usage: dict[str, float] = field(default_factory=dict)
    seconds: float = 0
    """Time that attempts spent running."""
    end: JsonObject | None = None
    """How the newest attempt ended."""
    result: JsonObject | None = None
    """The last end that was complete or escalated."""
    _writer: str | None = None
    _last_seen: float = 0

    @classmethod
    def of(cls, segments: Iterable[Segment]) -> History:
        history = cls()
        for segment in segments:
            history.read(segment)
        return history

    @property
    def attempts(self) -> int:
        return len(self.owners)

    @property
    def wrote(self) -> bool:
        return any(w.outcome != "unchanged" for at in self.writes.values() for w in at.values())

    def open_writes(self, path: str) -> list[Write]:
        """What a step that has not finished wrote, or may have."""
        writes = self.writes.get(path, {}).values() if path not in self.results else ()
        return [write for write in writes if write.outcome != "unchanged"]

    def read(self, segment: Segment) -> None:
        # The gap that ends in an approval was spent waiting for a person.
        approved = any(record.get("path", "").endswith("#approval") for record in segment.records)
        if segment.writer == self._writer and self.owner is not None and not approved:
            self.seconds += max(0.0, segment.at - self._last_seen)
        for record in segment.records:
            self.apply(record, segment.writer)
        if segment.writer == self._writer:
            self._last_seen = segment.at

    def apply(self, record: JsonObject, writer: str) -> None:
        for name, amount in record.get("usage", {}).items():
            self.usage[name] = self.usage.get(name, 0) + amount
        match record["type"]:
            case "done":
                self.results[record["path"]] = record
                self.failures.pop(record["path"], None)
            case "failed":
                self.failures[record["path"]] = record
            case "claim":
                self.writes.setdefault(record["path"], {})[record["id"]] = Write(record, writer)
            case "settled" | "late":
                self._settle(record, writer)
            case "reconciled":
                self._reconcile(record)
                self._pass_to(None, None)
            case "start":
                self.start = record
            case "owner":
                self._pass_to(record, writer)
                self.owners.append(record)
                self.end = None
            case "end":
                self.owner, self.end = None, record
                if record["status"] in ("complete", "escalated"):
                    self.result = record

    def _pass_to(self, owner: JsonObject | None, writer: str | None) -> None:
        if self.owner is not None:
            self.dead.append(self.owner)
        self.owner, self._writer = owner, writer

    def _settle(self, record: JsonObject, writer: str) -> None:
        write = self.writes.get(record["path"], {}).get(record["id"])
        if write is None:
            return
        if record["type"] == "late":
            write.late = record["value"]
        elif record["outcome"] != "unchanged" or writer == write.writer:
            # An older owner's "nothing changed" is about its own claim, not a newer one.
            write.outcome, write.value = record["outcome"], record.get("value")
            write.reconciled = False

    def _reconcile(self, record: JsonObject) -> None:
        path = record["path"]
        if record["outcome"] == "unrelated":
            self.unrelated = True
        elif record["outcome"] == "submitted":
            self.submissions[path] = record["value"]
        elif record["outcome"] == "restart":
            self.writes.pop(path, None)
            self.submissions.pop(path, None)
        else:
            write = self.writes[path][record["id"]]
            write.reconciled = True
            write.outcome, write.value = record["outcome"], record.get("value")


def histories(store: JournalStore, prefix: str = "") -> dict[str, History]:
    """By log, for the logs whose names start with the prefix."""
    return {log: History.of(segments) for log, segments in read_logs(store, prefix).items()}
