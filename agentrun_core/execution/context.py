"""What every step of one run shares, and the line of execution that a step is on."""

from __future__ import annotations

import asyncio
import copy
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from agentrun_core.admission.workflow import Workflow
from agentrun_core.document.tree import host_request
from agentrun_core.document.values import JsonObject
from agentrun_core.errors import AdapterError, WorkflowError
from agentrun_core.execution.budget import Budget
from agentrun_core.execution.copies import Copies
from agentrun_core.execution.engine import Engine
from agentrun_core.execution.observers import Observer, Visit
from agentrun_core.execution.signals import Halted
from agentrun_core.host.host import Host
from agentrun_core.host.requests import Item
from agentrun_core.host.workspace import Workspace
from agentrun_core.journal.fingerprints import Fingerprints
from agentrun_core.journal.log import Journal
from agentrun_core.journal.recovery import AGENT_OPTIONS, CALL_OPTIONS, reconcile_command
from agentrun_core.sandbox.code import Sandbox

if TYPE_CHECKING:
    from agentrun_core.execution.dispatch import Flight
    from agentrun_core.execution.fan_out import FanOut


class RunContext:
    def __init__(
        self, workflow: Workflow[Any, Any], host: Host, observers: Sequence[Observer]
    ) -> None:
        self.workflow = workflow
        self.host = host
        self.observers = tuple(observers)
        self.listeners = [o for o in observers if type(o).event is not Observer.event]
        self.budget = Budget(host.limits, host_request(workflow.document.root, "limits"))
        self.limits = self.budget.limits
        self.sandbox = Sandbox(self.limits.code_seconds, self.limits.code_megabytes)
        self.fingerprints = Fingerprints()
        self.copies = Copies()
        self.journal: Journal | None = None
        self.notes: JsonObject = {}
        """What observers put here on entering the run is given back to them on each resume."""
        self.flights: set[Flight] = set()
        """The writes that are under way."""
        self.deadline: float | None = None
        self.halted = False
        self.cancelled = False
        """Unlike a halt, this also ends the steps that are under way, and is never lifted."""
        self._halt = asyncio.Event()
        self.identify(uuid.uuid4().hex)

    def identify(self, run_id: str) -> None:
        self.run_id = run_id
        self.workspace = Workspace(self.host.workspace, run_id)

    def halt(self) -> None:
        """Lets running steps finish, and starts no other."""
        self.halted = True
        self._halt.set()

    def proceed(self) -> None:
        self.halted = False
        self._halt.clear()

    @property
    def out_of_time(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """Waiting for a person does not count against `Limits.seconds`."""
        deadline, self.deadline, stopped = self.deadline, None, time.monotonic()
        try:
            yield
        finally:
            self.deadline = deadline and deadline + time.monotonic() - stopped

    async def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._halt.wait()

    def advice(self, path: str, *, by_agent: bool) -> str:
        """The commands that settle a step, as the end of an error message."""
        if self.journal is None:
            return ""
        command = reconcile_command(self.journal.store, self.journal.log, path)
        options = AGENT_OPTIONS if by_agent else CALL_OPTIONS
        lines = [f"\n  {command} {option}" for option in options]
        return f". Find out what happened, run one of these, and then resume:{''.join(lines)}"


class Strand:
    """One line of execution: the root, a map item, a parallel branch or a child.

    It owns its top-level `state` dict. The values in there are shared, and never changed.
    """

    __slots__ = ("context", "engine", "fan", "item", "prefix", "state", "step")

    def __init__(
        self,
        context: RunContext,
        state: JsonObject,
        engine: Engine,
        prefix: str = "",
        item: Item | None = None,
        fan: FanOut | None = None,
    ) -> None:
        self.context = context
        self.state = state
        self.engine = engine
        self.prefix = prefix
        """The labels of the invocations that lead to this child, each followed by a slash."""
        self.item = item
        self.fan = fan
        self.step: Visit | None = None
        """The step whose work is under way."""

    @property
    def stopping(self) -> bool:
        return self.context.halted or any(fan.stopping for fan in self._fans())

    def _fans(self) -> Iterator[FanOut]:
        fan = self.fan
        while fan is not None:
            yield fan
            fan = fan.strand.fan

    def _may_finish_step(self, *, by_tool: bool) -> bool:
        """A run that will go on later must not cut an agent off between a write and its end."""
        if not (by_tool or (self.step and "agent_calls" in self.step.usage)):
            return False
        return not (self.context.cancelled or any(fan.cancelled for fan in self._fans()))

    def boundary(self, *, by_tool: bool = False) -> None:
        """Raises unless something new may start. `by_tool` is a call from within a step."""
        context = self.context
        stopping = context.halted or (self.fan is not None and self.stopping)
        if stopping and not self._may_finish_step(by_tool=by_tool):
            raise Halted
        if context.journal is not None and context.journal.failure:
            raise context.journal.failure
        if context.deadline is not None and context.out_of_time:
            raise context.budget.breach("seconds")

    async def call(self, visit: Visit, fn: Callable[..., Any], request: object) -> Any:
        try:
            return await self.engine.call(visit, fn, request)
        except Exception as error:
            raise as_failure(error)  # noqa: B904 (it sets the cause)


def as_failure(error: Exception) -> Exception:
    """What a host callable raised, as the failure of the step that called it."""
    if isinstance(error, WorkflowError) and error.execution_path is None:
        # The run notes its place on a failure, and a host may raise the same one again.
        own = copy.copy(error).with_traceback(error.__traceback__)
        own.__cause__ = error.__cause__
        return own
    code = getattr(error, "code", None)
    declared = getattr(error, "item_failure", None) or getattr(error, "itemFailure", None)
    collectable = declared is True and isinstance(code, str)
    failure = AdapterError(
        f"the host raised {type(error).__name__}",
        code=code if collectable else None,
        detail=str(error),
    )
    failure.item_failure = collectable
    failure.__cause__ = error
    return failure
