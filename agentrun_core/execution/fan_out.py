"""Running a map's items or a parallel's branches together, and stopping them together."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Final

from agentrun_core.errors import (
    EffectOutcomeUnknownError,
    ProviderError,
    UnsettledEffectsError,
    WorkflowError,
)
from agentrun_core.execution.context import Strand
from agentrun_core.execution.engine import Engine
from agentrun_core.execution.signals import Escalated, Halted

YIELD_EVERY: Final = 64
"""Items or passes that may run between two turns of the event loop."""
_CAUSE_DEPTH = 16


class FanOut:
    """An engine runs lanes, and each lane takes parts, in order, until none is left."""

    def __init__(
        self,
        strand: Strand,
        count: int,
        concurrency: int,
        part: Callable[[int, Engine, FanOut], Awaitable[str | None]],
    ) -> None:
        self.strand = strand
        self.count = count
        self.concurrency = min(count, concurrency)
        self.finished = 0
        self.stopping = False
        self._part = part
        self._pending = iter(range(count))
        self._lanes: list[asyncio.Task[None]] = []
        self._errors: list[BaseException] = []
        self.cancelled = False

    def take(self) -> int | None:
        return None if self.stopping else next(self._pending, None)

    async def run(self, index: int, engine: Engine) -> str | None:
        """Runs one part. Gives the code of its failure, if a map collected one."""
        try:
            if index % YIELD_EVERY == YIELD_EVERY - 1:
                await asyncio.sleep(0)  # parts that never wait must not starve the loop
            collected = await self._part(index, engine, self)
        except BaseException as error:
            self._stop(error)
            raise
        self.finished += 1
        return collected

    async def in_lanes(self, lane: Callable[[], Awaitable[None]]) -> None:
        """Waits for every lane to end, whatever happens, and raises the failure that counts."""

        async def guarded() -> None:
            try:
                await lane()
            except BaseException as error:
                self._stop(error)

        self._lanes = [asyncio.create_task(guarded()) for _ in range(self.concurrency)]
        while running := [task for task in self._lanes if not task.done()]:
            try:
                await asyncio.wait(running)
            except asyncio.CancelledError as cancellation:
                self._errors.append(cancellation)
                self._cancel_lanes()
        if self._errors:
            raise _reported(self._errors)

    def _stop(self, error: BaseException) -> None:
        if not any(error is seen for seen in self._errors):
            self._errors.append(error)
        self.stopping = True
        context = self.strand.context
        awaits_approval = isinstance(error, Escalated) and error.gate and context.host.approve
        if awaits_approval or _is_engine_signal(error):
            context.halt()  # the run may go on later, so work under way is worth finishing
        elif not isinstance(error, Halted):
            self._cancel_lanes()

    def _cancel_lanes(self) -> None:
        self.stopping = True
        if not self.cancelled:
            self.cancelled = True
            for task in self._lanes:
                if task is not asyncio.current_task():
                    task.cancel()


def _is_engine_signal(error: BaseException) -> bool:
    return not isinstance(error, Exception | Halted | asyncio.CancelledError)


def _is_abort(error: BaseException) -> bool:
    aborted = isinstance(error, ProviderError) and error.code == "aborted"
    return aborted or isinstance(error, Halted | asyncio.CancelledError)


def is_item_failure(error: BaseException) -> bool:
    """Whether a collecting map turns this into a row."""
    if isinstance(error, Escalated):
        return error.undecided
    if not (isinstance(error, WorkflowError) and error.item_failure):
        return False
    cause = error.__cause__
    for _ in range(_CAUSE_DEPTH):
        if cause is None:
            break
        if isinstance(cause, EffectOutcomeUnknownError | Escalated) or _is_abort(cause):
            return False
        cause = cause.__cause__
    return True


def _reported(errors: list[BaseException]) -> BaseException:
    if signal := next(filter(_is_engine_signal, errors), None):
        return signal
    failures = [error for error in errors if not _is_abort(error)]
    if not failures:
        return next((error for error in errors if isinstance(error, Exception)), errors[0])
    main = next((error for error in failures if not is_item_failure(error)), failures[0])
    if isinstance(main, EffectOutcomeUnknownError):
        main = failures[0]
    unknown = [e for e in failures if isinstance(e, EffectOutcomeUnknownError) and e is not main]
    if not unknown:
        return main
    first = [main] if isinstance(main, WorkflowError) else []
    aggregate = UnsettledEffectsError([*first, *unknown])
    aggregate.__cause__ = main
    return aggregate
