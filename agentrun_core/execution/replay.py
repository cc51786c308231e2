"""Doing a step's work once: the journal's result if it has one, else the work, recorded."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from agentrun_core.document.values import ABSENT, JsonObject
from agentrun_core.errors import JournalError, WorkflowError
from agentrun_core.execution.context import RunContext, Strand
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.signals import Escalated
from agentrun_core.host.requests import Escalation
from agentrun_core.journal.log import Journal

T = TypeVar("T")
Work = Callable[[], Awaitable[T]]


def _in_place(_visit: Visit, work: Work[T]) -> Awaitable[T]:
    return work()


async def once(
    strand: Strand,
    visit: Visit,
    request: JsonObject,
    work: Work[T],
    *,
    in_place: bool = False,
) -> T:
    """The result must be plain JSON. Unless `in_place`, the work is one of the engine's steps."""
    visit.carry(request, ABSENT)
    journal = strand.context.journal
    where = _in_place if in_place else strand.engine.step
    if journal is None:
        result = await where(visit, work)
    else:
        fingerprint = strand.context.fingerprints.of(request)
        if record := journal.history.results.get(visit.path):
            result = _replayed(strand, visit, record, fingerprint)
        else:
            if not in_place and visit.facts.get("effect", "read") == "read":
                await journal.flush_outcomes()  # other calls flush when they are claimed
                strand.boundary()
            strand.step = None if in_place else visit
            try:
                result = await where(visit, lambda: _recorded(journal, visit, fingerprint, work))
            finally:
                strand.step = None
    visit.carry(request, result)
    return result


def _replayed(strand: Strand, visit: Visit, record: JsonObject, fingerprint: str) -> Any:
    require_same_request(record, fingerprint)
    visit.replayed = True
    if stop := record.get("escalation"):
        raise Escalated(Escalation(**stop, state=strand.state))
    return record["value"]


def require_same_request(record: JsonObject, fingerprint: str) -> None:
    if record["request"] != fingerprint:
        raise JournalError(
            "this step now makes a different request from the one in the journal, so the run "
            "cannot resume; start a new run",
            code="replay_mismatch",
        )


async def _recorded(journal: Journal, visit: Visit, fingerprint: str, work: Work[T]) -> T:
    """Records inside the engine's step, since an engine may stop the run as soon as that ends."""
    record: JsonObject = {"type": "done", "path": visit.path, "label": visit.label}
    try:
        record["value"] = result = await work()
    except Escalated as stop:
        if stop.undecided and visit.kind != "workflow":
            record["escalation"] = stop.escalation.to_json()
        else:
            record["type"] = "stopped"
        raise
    except WorkflowError as error:
        record.update(type="failed", code=error.code, summary=error.summary)
        raise
    except BaseException:
        record["type"] = "stopped"  # kept for its usage
        raise
    finally:
        record["request"] = fingerprint
        if visit.usage:
            record["usage"] = visit.usage
        journal.append(record)
    return result


def recall(context: RunContext, name: str) -> JsonObject | None:
    """A record whose `value` was kept under this name: an execution path, `#` and a word."""
    return context.journal.history.results.get(name) if context.journal else None


def keep(context: RunContext, name: str, value: Any) -> None:
    if context.journal:
        context.journal.append({"type": "done", "path": name, "value": value})
