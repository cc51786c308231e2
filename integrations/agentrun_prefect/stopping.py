"""Turning a cancel, a SIGTERM or a flow's timeout into an orderly stop.

Prefect raises these wherever the main thread happens to be. That could be between a write and its
record, or in an event-loop callback, which swallows them. So the run is kept out of their way,
cancelled, and waited for; only then does Prefect get the signal that it expects.
"""

from __future__ import annotations

import asyncio
import contextvars
import signal
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import anyio

from agentrun_core.errors import RunCancelledError

T = TypeVar("T")

_WAKE_SECONDS = 0.1  # off the main thread, a timeout is raised only while Python code runs


def run_stoppable(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine to its end on a thread of its own, while this one takes the signals."""
    outcome: Future[T] = Future()
    stop: Future[None] = Future()
    ended = threading.Event()

    async def main() -> None:
        task = asyncio.create_task(coroutine)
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
    except BaseException:
        stop.set_result(None)
        _outlast_signals(thread)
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
    task = asyncio.create_task(coroutine)
    with _sigterm.cancelling(task):
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            task.cancel()
            await _ended({task})
            raise
        if _sigterm.received:
            await _ended(_sigterm.tasks)
    return task.result()


async def _ended(tasks: set[asyncio.Task[Any]]) -> None:
    with anyio.CancelScope(shield=True):  # a flow's timeout cancels again at every await
        while not all(task.done() for task in tasks):
            with suppress(asyncio.CancelledError):
                await asyncio.wait(tasks)
    for task in tasks:
        if not task.cancelled():
            task.exception()  # the stop is what gets reported


class _Sigterm(threading.local):
    """Holds SIGTERM back while the main thread's loop has runs on it."""

    def __init__(self) -> None:
        self.tasks: set[asyncio.Task[Any]] = set()
        self.received = False
        self._previous: Any = None

    @contextmanager
    def cancelling(self, task: asyncio.Task[Any]) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        if not self.tasks:
            self.received = False
            self._previous = signal.signal(signal.SIGTERM, self._handle)
        self.tasks.add(task)
        if self.received:
            task.cancel()
        try:
            yield
        finally:
            self.tasks.discard(task)
            if not self.tasks:
                signal.signal(signal.SIGTERM, self._previous)
            if self.received:
                self._pass_on()

    def _handle(self, _number: int, _frame: object) -> None:
        self.received = True
        for task in self.tasks:
            task.get_loop().call_soon_threadsafe(task.cancel)

    def _pass_on(self) -> None:
        if callable(self._previous):
            self._previous(signal.SIGTERM, None)
        elif not self.tasks:
            signal.raise_signal(signal.SIGTERM)
        raise RunCancelledError("the run was stopped by SIGTERM")


_sigterm = _Sigterm()
