"""What a journal says about each of its runs."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Literal

from agentrun_core.document.values import ABSENT, JsonObject
from agentrun_core.journal.history import History, Write
from agentrun_core.journal.owners import is_alive

State = Literal["complete", "escalated", "failed", "stopped", "running", "crashed", "unseen"]


@dataclass(frozen=True, slots=True, kw_only=True)
class RunStatus:
    """One document run. Each step has a `path` and a `label`."""

    log: str
    key: str | None
    workflow: str
    pin: str
    run_id: str
    state: State
    """`unseen` is a run that has not ended, on a machine whose processes cannot be seen."""
    attempts: int
    error: JsonObject | None
    finished: list[JsonObject]
    failed: list[JsonObject]
    unknown: list[JsonObject]
    """Writes that may have happened, with `tool`, `idempotency_key` and any `late_result`."""
    interrupted: list[JsonObject]
    """Agent steps that wrote and did not submit, with their `writes`."""

    @classmethod
    def of(cls, log: str, history: History, state: State) -> RunStatus:
        assert history.start is not None
        unknown, interrupted = [], []
        for path in history.writes:
            writes = history.open_writes(path)
            if writes and writes[0].claim["by_agent"]:
                if path not in history.submissions:
                    described = [_described(w) | {"outcome": w.outcome} for w in writes]
                    interrupted.append(_step(writes[0].claim) | {"writes": described})
            else:
                unknown += [
                    _step(w.claim) | _described(w) for w in writes if w.outcome == "unknown"
                ]
        unsettled = {step["path"] for step in (*unknown, *interrupted)}
        return cls(
            log=log,
            key=history.start.get("key"),
            workflow=history.start["workflow"],
            pin=history.start["pin"],
            run_id=history.start["run"],
            state=state,
            attempts=history.attempts,
            error=(history.end or {}).get("error"),
            finished=[_step(record) for record in history.results.values() if "label" in record],
            failed=[
                _step(record) | {"code": record["code"], "summary": record["summary"]}
                for path, record in history.failures.items()
                if path not in unsettled
            ],
            unknown=unknown,
            interrupted=interrupted,
        )

    def to_json(self) -> JsonObject:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def state_of(history: History, *, idle: bool = False) -> State:
    """`idle` says that whatever runs the attempts knows that none is at work."""
    if history.owner is None:
        return history.end["status"] if history.end else "crashed"
    alive = is_alive(history.owner)
    if alive is None and not idle:
        return "unseen"
    return "running" if alive else "crashed"


def _step(record: JsonObject) -> JsonObject:
    return {"path": record["path"], "label": record["label"]}


def _described(write: Write) -> JsonObject:
    late = {} if write.late is ABSENT else {"late_result": write.late}
    return {"tool": write.claim["tool"], "idempotency_key": write.claim["key"], **late}
