"""Sending one call under its deadline. A write is claimed first, and settled afterwards."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agentrun_core.document.schemas import Schema
from agentrun_core.document.values import ABSENT, JsonObject, NotJsonError
from agentrun_core.errors import (
    EffectDeadlineExceededError,
    EffectFailure,
    EffectOutcomeUnknownError,
    WorkflowOutputInvalidError,
)
from agentrun_core.execution.context import Strand, as_failure
from agentrun_core.execution.observers import Visit
from agentrun_core.host.calling import ON_LATE_RESULT
from agentrun_core.host.tools import AS_IS, CURRENT_CALL, CallInfo, Conversion, Effect
from agentrun_core.journal.fingerprints import sha256

_SETTLE_LINGER_SECONDS = 0.015  # short, as a crash in this window leaves the outcome unknown
_WIND_DOWN_SECONDS = 0.05  # for a cancelled call to report how it ended


@dataclass(slots=True)
class Dispatch:
    """One call that a step wants to make."""

    tool: str
    effect: Effect
    fn: Callable[..., Any]
    arguments: Callable[[], tuple[tuple[Any, ...], JsonObject]]
    """Makes the positional and keyword arguments, afresh for each attempt."""
    request: JsonObject
    schema: Schema | None
    id: str | None
    """Names the call in the journal. None inside an executor, which is one write as a whole."""
    key_parts: tuple[str, ...] = ()
    """What the idempotency key covers beyond the run and the execution path."""
    by_agent: bool = False
    conversion: Conversion = AS_IS


class Flight:
    """One attempt at a call. It runs as a task of its own, so that a deadline always holds."""

    def __init__(self, strand: Strand, visit: Visit, call: Dispatch, attempt: int) -> None:
        self._strand = strand
        self._context = strand.context
        self._visit = visit
        self._call = call
        self._attempt = attempt
        self._is_write = call.effect == "write"
        self._by_tool = visit.kind == "tool"
        self._interruption: str | None = None
        self._abandoned = False
        self._ended_at: float | None = None
        self._value: Any = ABSENT
        self._error: BaseException | None = None
        self._woken = asyncio.get_running_loop().create_future()

    def idempotency_key(self) -> str:
        return sha256("\n".join((self._context.run_id, self._visit.path, *self._call.key_parts)))

    async def fly(self, seconds: float) -> Any:
        """The call's result, checked and copied."""
        context, call = self._context, self._call
        self._strand.boundary(by_tool=self._by_tool)
        args, kwargs = call.arguments()
        context.budget.count(self._visit, "tool_calls")
        if call.effect != "read" and context.journal:
            await self._claim()
        loop = asyncio.get_running_loop()
        deadline = time.monotonic() + seconds
        task = loop.create_task(self._send(deadline, args, kwargs))
        timer = loop.call_later(seconds, self.interrupt, "deadline")
        if self._is_write:
            context.flights.add(self)
        try:
            cancellation = await self._wait()
            if self._ended_at is None:
                task.cancel()
                await asyncio.wait([task], timeout=_WIND_DOWN_SECONDS)
        except asyncio.CancelledError:
            task.cancel()
            raise
        finally:
            timer.cancel()
            context.flights.discard(self)
            self._abandoned = self._ended_at is None
        result = self._outcome(deadline, seconds)
        if cancellation and (self._by_tool or not self._strand.stopping):
            raise cancellation  # otherwise the step ends well, and the next one does not start
        return result

    def interrupt(self, why: str) -> None:
        self._interruption = self._interruption or why
        self._wake()

    def _wake(self) -> None:
        if not self._woken.done():
            self._woken.set_result(None)

    async def _claim(self) -> None:
        context, journal = self._context, self._context.journal
        assert journal is not None
        if journal.before_write:
            await journal.before_write()
        if self._is_write:
            self._record(
                "claim",
                label=self._visit.label,
                tool=self._call.tool,
                key=self.idempotency_key(),
                request=context.fingerprints.of(self._call.request),
                by_agent=self._call.by_agent,
            )
        try:
            await journal.flush()
            self._strand.boundary(by_tool=self._by_tool)
        except BaseException:
            self._settle("unchanged")
            raise

    def _record(self, type: str, **fields: Any) -> None:
        if self._is_write and self._call.id and self._context.journal:
            record = {"type": type, "path": self._visit.path, "id": self._call.id, **fields}
            self._context.journal.append(record, linger=_SETTLE_LINGER_SECONDS)

    def _settle(self, outcome: str, value: Any = None) -> None:
        self._record("settled", outcome=outcome, value=value)

    def _keep_late(self, value: Any) -> None:
        with suppress(NotJsonError):
            self._record("late", value=self._call.conversion.result(value))
        self._visit.emit("effect.late_settled", attempt=self._attempt)

    async def _send(self, deadline: float, args: tuple[Any, ...], kwargs: JsonObject) -> None:
        visit, call = self._visit, self._call
        CURRENT_CALL.set(
            CallInfo(
                *(visit.label, visit.path, call.tool, call.effect, self._attempt, deadline),
                *(self.idempotency_key, self._context.workspace),
            )
        )
        ON_LATE_RESULT.set(self._keep_late if self._is_write else None)
        try:
            self._value = await self._strand.engine.call(visit, call.fn, *args, **kwargs)
        except BaseException as error:
            self._error = error
        self._ended_at = time.monotonic()
        if self._abandoned and self._error is None:
            self._keep_late(self._value)
        self._wake()

    async def _wait(self) -> asyncio.CancelledError | None:
        """Waits for the end or an interruption. A write that was sent outlasts a cancellation."""
        cancellation = None
        while self._ended_at is None and self._interruption is None:
            try:
                await self._woken
            except asyncio.CancelledError as error:
                if not self._is_write:
                    raise
                cancellation = error
                self._woken = asyncio.get_running_loop().create_future()
        return cancellation

    def _outcome(self, deadline: float, seconds: float) -> Any:
        error = self._error
        if self._ended_at is not None and error is None:
            if self._ended_at <= deadline:
                return self._accepted(self._value)
            self._keep_late(self._value)
            summary = f"{self._call.tool} answered after its deadline of {seconds:g} s"
            if self._is_write:
                summary += self._advice()
            raise EffectDeadlineExceededError(summary, late_result=self._value)
        if isinstance(error, EffectFailure) and not error.changed:
            self._settle("unchanged")
        if isinstance(error, Exception):
            raise as_failure(error)
        if error is not None and not isinstance(error, asyncio.CancelledError):
            raise error
        if self._is_write:
            raise self._unknown(seconds)
        if self._interruption is None:
            raise EffectFailure(f"{self._call.tool} cancelled itself")
        raise EffectFailure(f"no answer within {seconds:g} s", retry_class="timeout")

    def _accepted(self, raw: Any) -> Any:
        try:
            value = self._call.conversion.result(raw)
        except NotJsonError as error:
            problems = [f"the result {error}"]
        else:
            problems = self._call.schema.problems(value) if self._call.schema else []
        if problems:
            self._settle("invalid", problems)
            raise invalid_result(self._call.tool, problems)
        self._settle("done", value)
        return value

    def _advice(self) -> str:
        return self._context.advice(self._visit.path, by_agent=self._call.by_agent)

    def _unknown(self, seconds: float) -> EffectOutcomeUnknownError:
        tool, by_deadline = self._call.tool, self._interruption == "deadline"
        why = f"did not answer within {seconds:g} s" if by_deadline else "was cancelled"
        return EffectOutcomeUnknownError(
            f"the write {tool} was sent and {why}, so it may have happened{self._advice()}",
            interruption=self._interruption or "cancelled",
            attempt=self._attempt,
            idempotency_key=self.idempotency_key(),
        )


def invalid_result(tool: str, problems: list[str]) -> WorkflowOutputInvalidError:
    return WorkflowOutputInvalidError(f"the result of {tool} does not fit its schema", problems)
