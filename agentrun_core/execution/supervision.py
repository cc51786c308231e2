"""Stopping a whole run in good order: when it is cancelled, and when its time is up."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from agentrun_core.errors import EffectOutcomeUnknownError, RunCancelledError
from agentrun_core.execution.context import RunContext
from agentrun_core.execution.signals import Halted

T = TypeVar("T")


async def supervised(context: RunContext, work: Callable[[], Awaitable[T]]) -> T:
    """Runs the work in a task of its own, and does not return while a write is under way."""
    results: list[T] = []
    errors: list[BaseException] = []

    async def guarded() -> None:
        try:
            results.append(await work())
        except BaseException as error:
            errors.append(error)
        while context.flights:  # an agent can leave a call behind when it ends
            await asyncio.sleep(0.01)

    if (seconds := context.limits.seconds) is not None:
        spent = context.journal.history.seconds if context.journal else 0
        context.deadline = time.monotonic() + seconds - spent
    task = asyncio.create_task(guarded())
    try:
        while not task.done() and not context.out_of_time:
            wait = context.deadline - time.monotonic() if context.deadline else None
            await asyncio.wait([task], timeout=None if seconds is None else min(wait or 1, 1))
    except asyncio.CancelledError:
        await _wind_down(context, task)
        raise
    if not task.done():
        await _wind_down(context, task)
        if not results and not any(isinstance(e, EffectOutcomeUnknownError) for e in errors):
            raise context.budget.breach("seconds")
    if results:
        return results[0]
    if not errors or isinstance(errors[0], Halted | asyncio.CancelledError):
        raise RunCancelledError("the run was stopped from within one of its steps")
    raise errors.pop()


async def _wind_down(context: RunContext, task: asyncio.Task[None]) -> None:
    """Starts nothing more, cancels what can be, and gives sent writes a while to finish."""

    def give_up() -> None:
        for flight in list(context.flights):
            flight.interrupt("cancelled")

    context.cancelled = True
    context.halt()
    task.cancel()
    timer = asyncio.get_running_loop().call_later(context.limits.cancel_seconds, give_up)
    while not task.done() or context.flights:
        try:
            await (asyncio.sleep(0.01) if task.done() else asyncio.wait([task]))
        except asyncio.CancelledError:
            continue
    timer.cancel()
