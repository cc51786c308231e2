"""Making SIGTERM wait until the runs on the main thread have wound down."""

from __future__ import annotations

import asyncio
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agentrun_core.errors import RunCancelledError


class _Sigterm(threading.local):
    def __init__(self) -> None:
        self.tasks: set[asyncio.Task[Any]] = set()
        self.received = False
        self._previous: Any = None

    @contextmanager
    def cancelling(self, task: asyncio.Task[Any]) -> Iterator[None]:
        """SIGTERM cancels the task, and has its usual effect once the block has ended."""
        ignored = signal.getsignal(signal.SIGTERM) in (signal.SIG_IGN, None)
        if ignored or threading.current_thread() is not threading.main_thread():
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
        except asyncio.CancelledError:
            if not self.received:
                raise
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


sigterm = _Sigterm()
