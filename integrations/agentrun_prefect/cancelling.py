"""Honouring a cancel that no runner will enforce."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import httpx
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.exceptions import Abort, ObjectNotFound
from prefect.states import Cancelled

from agentrun_core.host.calling import in_thread
from agentrun_prefect.attempts import lineage

T = TypeVar("T")

_POLL_SECONDS = 2
_MESSAGE = "The flow run was cancelled."


async def unless_cancelled(coroutine: Coroutine[Any, Any, T]) -> T:
    """A runner signals a deployment's process. Nothing tells a flow that was called directly."""
    context, task = FlowRunContext.get(), asyncio.current_task()
    if context is None or context.flow_run is None or context.flow_run.deployment_id:
        return await coroutine
    assert task is not None
    watch = asyncio.create_task(_watch(context.flow_run, task))
    try:
        return await coroutine
    except asyncio.CancelledError:
        if not watch.done() or watch.cancelled():
            raise
        await in_thread(_conclude, watch.result())
        raise Abort(_MESSAGE) from None  # anything else would set another state, or retry
    finally:
        watch.cancel()


async def _watch(flow_run: FlowRun, task: asyncio.Task[Any]) -> list[FlowRun]:
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        runs = await in_thread(cancelled_lineage, flow_run)
        if runs and not runs[-1].deployment_id:
            task.cancel()
            return runs


def cancelled_lineage(flow_run: FlowRun) -> list[FlowRun]:
    """This flow run and those around it, if the outermost is known to be cancelled."""
    with suppress(httpx.HTTPError, ObjectNotFound), get_client(sync_client=True) as client:
        runs = lineage(client, client.read_flow_run(flow_run.id))
        if (state := runs[-1].state) and (state.is_cancelling() or state.is_cancelled()):
            return runs
    return []


def _conclude(runs: list[FlowRun]) -> None:
    with get_client(sync_client=True) as client:
        for run in runs:
            client.set_flow_run_state(run.id, Cancelled(message=_MESSAGE), force=True)
