"""Closing the task runs that a dead attempt left open."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import TaskRunFilter
from prefect.client.schemas.objects import FlowRun, TaskRun
from prefect.client.schemas.sorting import TaskRunSort
from prefect.states import Crashed

_MESSAGE = "The attempt that ran this task died."


async def close_orphans(flow_run_ids: Collection[UUID], current: FlowRun, before: datetime) -> None:
    """`before` is a time after the death, and before this attempt made task runs of its own."""
    where = TaskRunFilter.model_validate(
        {
            "flow_run_id": {"any_": list(flow_run_ids)},
            "state": {"type": {"any_": ["PENDING", "RUNNING"]}, "name": None},
            "subflow_runs": {"exists_": False},  # Prefect attaches to such a subflow again
        }
    )
    async with get_client() as client:
        found: list[TaskRun] = []
        while page := await client.read_task_runs(
            task_run_filter=where, sort=TaskRunSort.ID_DESC, offset=len(found)
        ):
            found += page
        for run in found:
            # A pending task run has no run count yet, and the client has no filter for this time.
            if (run.expected_start_time or before) >= before:
                continue
            if (run.flow_run_id, run.flow_run_run_count) != (current.id, current.run_count):
                await client.set_task_run_state(run.id, Crashed(message=_MESSAGE), force=True)
