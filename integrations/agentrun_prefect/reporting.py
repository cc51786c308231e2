"""What Prefect is told around a run. None of it can change the run's outcome."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable
from typing import Any, Final
from uuid import UUID

from prefect import get_run_logger
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.events import emit_event

from agentrun_core.errors import AgentInterruptedError, EffectOutcomeUnknownError, WorkflowError
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.result import RunResult

ESCALATED_EVENT: Final = "agentrun.run.escalated"
OUTCOME_UNKNOWN_EVENT: Final = "agentrun.run.outcome-unknown"

_PATIENCE_SECONDS = 15
_FINAL = {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CANCELLED", "CRASHED"]}}}


async def at_best(what: str, request: Awaitable[object]) -> None:
    try:
        await asyncio.wait_for(request, _PATIENCE_SECONDS)
    except Exception as error:
        get_run_logger().warning("Could not %s: %r", what, error)


def announce(run: Visit, ending: RunResult[Any] | WorkflowError) -> None:
    """Emits the events that automations can trigger on."""
    if isinstance(ending, EffectOutcomeUnknownError | AgentInterruptedError):
        where = {"label": ending.label, "execution_path": ending.execution_path}
        _emit(OUTCOME_UNKNOWN_EVENT, run, code=ending.code, **where)
    elif isinstance(ending, RunResult) and (stop := ending.escalation):
        get_run_logger().warning("%s", str(stop))  # the object holds the run's state
        where = {"label": stop.label, "execution_path": stop.execution_path}
        _emit(ESCALATED_EVENT, run, kind=stop.kind, stage=stop.stage, **where)


def _emit(event: str, run: Visit, **payload: str | None) -> None:
    workflow = run.context.workflow
    resource = {
        "prefect.resource.id": f"agentrun.run.{run.context.run_id}",
        "prefect.resource.name": workflow.name,
        "agentrun.pin": workflow.pin,
    }
    emit_event(event, resource, payload={**payload, "flow_run_id": run.facts["flow_run_id"]})


async def until_recorded(client: PrefectClient, flow_run_id: UUID, task_runs: int) -> None:
    """A temporary server stops with this process, and drops the events it has yet to record."""
    seen, progressed = 0, time.monotonic()
    in_run = FlowRunFilter.model_validate({"id": {"any_": [flow_run_id]}})
    while seen < task_runs and time.monotonic() - progressed < _PATIENCE_SECONDS:
        page = await client.read_task_runs(
            flow_run_filter=in_run,
            task_run_filter=TaskRunFilter.model_validate(_FINAL),
            offset=seen,
        )
        if page:
            seen, progressed = seen + len(page), time.monotonic()
        else:
            await asyncio.sleep(0.1)
