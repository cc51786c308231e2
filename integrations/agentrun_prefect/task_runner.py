"""Steps that run on the flow's task runner. Only the host's callable and its request travel."""

from __future__ import annotations

import dataclasses
import threading
import time
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from prefect import Flow, Task
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext

from agentrun_core.document.values import JsonObject
from agentrun_core.errors import LimitExceededError, WorkflowError
from agentrun_core.execution.context import as_failure
from agentrun_core.execution.observers import Visit
from agentrun_core.host.calling import call, in_thread, run_blocking
from agentrun_core.host.requests import AgentRequest, Review
from agentrun_core.host.tools import CURRENT_CALL, GrantedTool, Tool
from agentrun_otel import carrier, continued
from agentrun_prefect.layout import Slot
from agentrun_prefect.task_runs import final_state, log_failure, uncached
from agentrun_prefect.user_tasks import prepared, upstream_of

if TYPE_CHECKING:
    from agentrun_prefect.engine import PrefectEngine


class _Tally:
    """Stands in for the run beside a remote agent. Its submission is reviewed back at home."""

    def __init__(self, turns: int, budget_usd: float | None, tools: Mapping[str, Tool]) -> None:
        self._turns, self._budget_usd, self._tools = turns, budget_usd, tools
        self.turns_taken = 0
        self.reports: list[tuple[JsonObject, str | None, str | None]] = []

    async def review(self, candidate: Any) -> Review:
        return Review(True)

    def reject(self, problem: str) -> None:
        """The turn limit bounds these."""

    def begin_turn(self) -> None:
        if self.turns_taken >= self._turns:
            raise LimitExceededError("turns", self._turns, "max_turns or Limits(turns=...)")
        cost = sum(usage["cost_usd"] or 0 for usage, _, _ in self.reports)
        if self._budget_usd and cost >= self._budget_usd:
            raise LimitExceededError("budget_usd", self._budget_usd, "the node's budget_usd")
        self.turns_taken += 1

    def report(self, usage: JsonObject, model: str | None, provider: str | None) -> None:
        self.reports.append((usage, model, provider))

    async def dispatch(self, name: str, arguments: Mapping[str, Any]) -> Any:
        tool = self._tools[name]
        returned = await call(tool.fn, **tool.conversion.arguments(dict(arguments)))
        return tool.conversion.result(returned)


class _Errand:
    """What goes to the worker. A plain object, so Prefect does not walk its data."""

    def __init__(self, work: Callable[[], Any], tally: _Tally | None) -> None:
        self.work = work
        self.tally = tally
        self.trace = carrier()
        info = CURRENT_CALL.get(None)
        self.seconds_left = info.seconds_left if info else 0
        self.call = info and dataclasses.replace(info, _key=partial(str, info.idempotency_key))


class _Reply:
    def __init__(self, value: Any, error: Exception | None, tally: _Tally | None) -> None:
        self.value = value
        self.error = error
        self.reports = tally.reports if tally else []


def remote_step(job: _Errand) -> _Reply | State[Any]:
    """A step of a Workflow v2 document, on the flow's task runner."""

    async def work() -> Any:
        if job.call:
            CURRENT_CALL.set(
                dataclasses.replace(job.call, deadline=time.monotonic() + job.seconds_left)
            )
        return await job.work()

    with continued(job.trace):
        try:
            return _Reply(run_blocking(work()), None, job.tally)
        except Exception as error:
            failure = as_failure(error)
    if isinstance(failure, WorkflowError):
        log_failure(failure)
    state = final_state(failure)
    state.data = _Reply(None, failure, job.tally)
    return state


_REMOTE_STEP = uncached(remote_step)
_submitting = threading.Lock()  # Dask's runner starts its cluster in whichever submit comes first


async def call_on_task_runner(
    engine: PrefectEngine,
    visit: Visit,
    slot: Slot,
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: JsonObject,
) -> Any:
    if isinstance(fn, Task) and not args:
        return await (await _submit(engine, visit, prepared(fn, slot), kwargs)).aresult()
    request = args[0] if args and isinstance(args[0], AgentRequest) else None
    tally = None
    if request:
        tools = {name: granted.tool for name, granted in request.tools.items()}
        turns = min(request.max_turns or visit.context.limits.turns, visit.context.limits.turns)
        tally = _Tally(turns, request.budget_usd, tools)
        granted = {name: GrantedTool(name, tool, tally.dispatch) for name, tool in tools.items()}
        args = (dataclasses.replace(request, tools=granted, _conversation=tally),)
    errand = _Errand(partial(call, fn, *args, **kwargs), tally)
    task = engine.task_runs.task(_REMOTE_STEP, slot.label, slot.run_name(visit.path), slot.options)
    state = await _submit(engine, visit, task, {"job": errand})
    reply = await state.aresult(raise_on_failure=False)
    if not isinstance(reply, _Reply):
        raise WorkflowError(f"the task runner ended the step as {state.name}", code="task_crashed")
    for usage, model, provider in reply.reports if request else ():
        assert request is not None
        request.report_usage(**usage, model=model, provider=provider)
    if reply.error:
        raise reply.error
    return reply.value


async def _submit(
    engine: PrefectEngine, visit: Visit, task: Task[..., Any], arguments: JsonObject
) -> State[Any]:
    def run() -> State[Any]:
        """In a thread: Prefect's futures block, and cannot be awaited."""
        with _submitting:
            future = task.submit(**arguments, wait_for=upstream)
        future.wait()
        if not future.state.is_final():
            future.result()  # raises what kept the runner from running it
        engine.follow(visit, future.task_run_id)
        state: State[Any] = future.state
        return state

    upstream = upstream_of(engine)
    engine.task_runs.started += 1
    context = FlowRunContext.get()
    assert context is not None and context.flow is not None
    light = context.model_copy(update={"flow": _stand_in(context.flow.name), "parameters": {}})
    with light, engine.task_runs.without_spans():
        return await in_thread(run)


@lru_cache(maxsize=32)
def _stand_in(name: str) -> Flow[..., None]:
    """Prefect pickles the flow with each task, and the real one holds the whole host."""
    return Flow(_runs_elsewhere, name=name)


def _runs_elsewhere() -> None: ...
