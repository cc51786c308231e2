"""Turning a cancel, a SIGTERM or a flow's timeout into an orderly stop.

Prefect raises these wherever the main thread happens to be. That could be between a write and its
record, or in an event-loop callback, which swallows them. So the run is kept out of their way,
cancelled, and waited for; only then does Prefect get the signal that it expects.
"""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import anyio
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.exceptions import Abort, TerminationSignal

from agentrun_core.execution.termination import sigterm
from agentrun_core.host.calling import in_thread
from agentrun_prefect.cancelling import cancelled_lineage, unless_cancelled

T = TypeVar("T")

_DRAIN_SECONDS = 10
_WAKE_SECONDS = 0.1  # off the main thread, a timeout is raised only while Python code runs


def run_stoppable(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine to its end on a thread of its own, while this one takes the signals."""
    outcome: Future[T] = Future()
    stop: Future[None] = Future()
    ended = threading.Event()

    async def main() -> None:
        task = asyncio.create_task(unless_cancelled(coroutine))
        asyncio.wrap_future(stop).add_done_callback(lambda _: task.cancel())
        outcome.set_result(await task)

    def serve() -> None:
        try:
            asyncio.run(main())
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            ended.set()

    context = contextvars.copy_context()
    thread = threading.Thread(target=context.run, args=[serve], name="agentrun-run", daemon=True)
    try:
        thread.start()
        while not ended.wait(_WAKE_SECONDS):
            pass
    except BaseException as error:
        stop.set_result(None)
        _outlast_signals(thread)
        if isinstance(error, TerminationSignal):
            _send_events()
        raise
    return outcome.result()


def _outlast_signals(thread: threading.Thread) -> None:
    """Only a second Ctrl-C gives up on a run that is winding down."""
    while thread in threading.enumerate():
        try:
            thread.join(_WAKE_SECONDS)
        except KeyboardInterrupt:
            raise
        except BaseException:
            continue


async def stoppable(coroutine: Coroutine[Any, Any, T]) -> T:
    """Awaits a coroutine on the flow's own loop, where the host's async clients belong."""
    task = asyncio.create_task(unless_cancelled(coroutine))
    with sigterm.cancelling(task):
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            task.cancel()
            await _ended({task})
            raise
        if sigterm.received:
            await _ended(sigterm.tasks)
            await in_thread(_send_events)
            await _leave_cancel_to_runner()
    return task.result()


def _send_events() -> None:
    """The final states of task runs are queued events, and Prefect is about to kill the process."""
    context = contextvars.Context()  # with no loop and no async flow, the drain blocks
    thread = threading.Thread(target=context.run, args=[EventsWorker.drain_all, _DRAIN_SECONDS])
    thread.start()
    _outlast_signals(thread)


async def _leave_cancel_to_runner() -> None:
    """Prefect hears that a SIGTERM is a cancel only through its own handler, which we replaced.

    It would report a crash. With an Abort it reports nothing, and the runner sets Cancelled.
    """
    context = FlowRunContext.get()
    if context is None or context.flow_run is None:
        return
    runs = await in_thread(cancelled_lineage, context.flow_run)
    if runs and runs[-1].deployment_id:
        raise Abort("The flow run was cancelled.")


async def _ended(tasks: set[asyncio.Task[Any]]) -> None:
    with anyio.CancelScope(shield=True):  # a flow's timeout cancels again at every await
        while not all(task.done() for task in tasks):
            with suppress(asyncio.CancelledError):
                await asyncio.wait(tasks)
    for task in tasks:
        if not task.cancelled():
            task.exception()  # the stop is what gets reported
