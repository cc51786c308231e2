"""Honouring a cancel or a suspend that Prefect does not bring to this process."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import httpx
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext
from prefect.exceptions import Abort, ObjectNotFound, Pause
from prefect.states import Cancelled

from agentrun_core.errors import RunCancelledError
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


@contextmanager
def halting_on_suspend(context: FlowRunContext, halt: Callable[[], None]) -> Iterator[None]:
    """Later releases of Prefect raise a suspend between tasks themselves; 3.7.0 does not."""
    if hasattr(context, "flow_run_suspension_request") or context.flow_run is None:
        yield
        return

    async def suspended(flow_run: FlowRun) -> State[Any]:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            runs = await in_thread(_current_lineage, flow_run)
            if runs and (state := runs[-1].state) and state.name == "Suspended":
                halt()
                return state

    watch = asyncio.create_task(suspended(context.flow_run))
    try:
        yield
    except RunCancelledError:
        if watch.done():
            raise Pause(state=watch.result()) from None
        raise
    finally:
        watch.cancel()


def cancelled_lineage(flow_run: FlowRun) -> list[FlowRun]:
    """This flow run and those around it, if the outermost is known to be cancelled."""
    runs = _current_lineage(flow_run)
    if runs and (state := runs[-1].state) and (state.is_cancelling() or state.is_cancelled()):
        return runs
    return []


def _current_lineage(flow_run: FlowRun) -> list[FlowRun]:
    with suppress(httpx.HTTPError, ObjectNotFound), get_client(sync_client=True) as client:
        return lineage(client, client.read_flow_run(flow_run.id))
    return []


def _conclude(runs: list[FlowRun]) -> None:
    with get_client(sync_client=True) as client:
        for run in runs:
            client.set_flow_run_state(run.id, Cancelled(message=_MESSAGE), force=True)
