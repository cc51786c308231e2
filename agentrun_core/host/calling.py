"""Calling user code, which may be sync or async, without blocking the event loop."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

_IDLE_SECONDS = 5

ON_LATE_RESULT: contextvars.ContextVar[Callable[[Any], None] | None] = contextvars.ContextVar(
    "agentrun_on_late_result", default=None
)
"""Gets the result of a sync function that finished after its caller stopped waiting."""


class _Threads:
    """Daemon threads, as many as are needed.

    A ThreadPoolExecutor would queue calls behind hung ones, and would wait for them at exit.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, fn: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._jobs.put((future, partial(contextvars.copy_context().run, fn)))
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="agentrun-call", daemon=True).start()
        return future

    def _serve(self) -> None:
        while True:
            try:
                self._run(*self._jobs.get(timeout=_IDLE_SECONDS))
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return

    def _run(self, future: Future[Any], fn: Callable[[], Any]) -> None:
        finish: Callable[[], object] = bool
        if future.set_running_or_notify_cancel():
            try:
                finish = partial(future.set_result, fn())
            except StopIteration as error:  # an asyncio future cannot hold one
                finish = partial(future.set_exception, RuntimeError(repr(error)))
            except BaseException as error:
                finish = partial(future.set_exception, error)
        self._idle.release()  # first, so that the caller's next call finds this thread
        finish()


_threads = _Threads()
os.register_at_fork(after_in_child=_threads.reset)


async def in_thread(fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    future = _threads.submit(partial(fn, *args, **kwargs))
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        if (keep := ON_LATE_RESULT.get()) and not future.cancelled():
            future.add_done_callback(lambda done: done.exception() or keep(done.result()))
        raise


def is_async(fn: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


async def call(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if is_async(fn):
        return await fn(*args, **kwargs)
    result = await in_thread(fn, *args, **kwargs)
    return await result if inspect.isawaitable(result) else result


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine to its end, also where a loop is already running, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _threads.submit(lambda: run_blocking(coroutine)).result()
    results: list[T] = []

    async def main() -> None:  # asyncio.run would take the repr of a result, however large
        results.append(await coroutine)

    asyncio.run(main())
    return results[0]
