"""Running a piece of the interpreter's work as a Prefect task run.

Prefect sees a name and a state. It never sees the run's data, so it has nothing to walk, hash,
pickle or export.
"""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from uuid import UUID

from prefect import Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRunResult
from prefect.concurrency.asyncio import concurrency, rate_limit
from prefect.context import FlowRunContext, SettingsContext, get_settings_context
from prefect.results import get_result_store
from prefect.states import Cancelled, Completed, Failed
from prefect.task_engine import run_task_async
from prefect.transactions import Transaction

from agentrun_core.errors import WorkflowError
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.signals import Escalated
from agentrun_prefect.options import StepOptions

T = TypeVar("T")

_SUSPENSION = "flow_run_suspension_request"


@dataclass(slots=True)
class _Job(Generic[T]):
    work: Callable[[], Awaitable[T]]
    settings: SettingsContext
    no_result: object
    quiet: bool
    results: list[T] = field(default_factory=list)
    error: BaseException | None = None


_JOB: ContextVar[_Job[Any]] = ContextVar("agentrun_job")
"""Not a parameter of the task, since Prefect visits each parameter three times."""


async def step(after: None) -> object:
    """A step of a Workflow v2 document."""
    job = _JOB.get()
    try:
        with job.settings.model_copy(), outside_transactions():
            job.results.append(await job.work())
    except BaseException as error:
        job.error = error
        return final_state(error)
    return job.no_result


def _is_news(record: logging.LogRecord) -> bool:
    """In a large map, a line for each success buries the rest, and is a fifth of a step's cost."""
    job = _JOB.get(None)
    return not (job and job.quiet and job.results and str(record.msg).startswith("Finished in"))


logging.getLogger("prefect.task_runs").addFilter(_is_news)


def final_state(error: BaseException) -> State[Any]:
    if isinstance(error, Escalated):
        return Completed(name="Escalated", message=f"Escalated as {error.escalation.kind}.")
    if isinstance(error, WorkflowError):
        return Failed(message=str(error.redacted()))
    if isinstance(error, Exception):
        return Failed(message=f"The step raised {type(error).__name__}.")
    return Cancelled(message="Stopped with the rest of the run.")


def uncached(fn: Callable[..., Any]) -> Task[..., Any]:
    """Retries are set, since a profile's default would send a write again."""
    return Task(fn, cache_policy=NO_CACHE, persist_result=False, retries=0)


_STEP = uncached(step)


def configured(task: Task[..., Any], options: StepOptions | None) -> Task[..., Any]:
    """A copy with the options added. `with_options` would read the function's source again."""
    task = copy(task)
    if options:
        task.tags = task.tags | set(options.tags)
        task.on_running_hooks = [*task.on_running_hooks, *options.on_running]
        task.on_completion_hooks = [*task.on_completion_hooks, *options.on_completion]
        task.on_failure_hooks = [*task.on_failure_hooks, *options.on_failure]
    return task


@asynccontextmanager
async def within_limits(options: StepOptions | None) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        if options and options.concurrency:
            await stack.enter_async_context(concurrency(list(options.concurrency), strict=True))
        if options and options.rate_limits:
            await rate_limit(list(options.rate_limits), strict=True)
        yield


@contextmanager
def outside_transactions() -> Iterator[None]:
    """Tasks that start in here commit by themselves, so no later failure rolls them back."""
    token = Transaction.__var__.set(None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        Transaction.__var__.reset(token)


def log_failure(error: WorkflowError) -> None:
    """The run's logs are the one place on Prefect that holds the text of a cause."""
    cause = error.__cause__
    trace = (type(cause), cause, cause.__traceback__) if cause else None
    get_run_logger().error("%s", error, exc_info=trace)


@contextmanager
def _holding(job: _Job[Any]) -> Iterator[None]:
    token = _JOB.set(job)
    try:
        yield
    finally:
        _JOB.reset(token)


class TaskRuns:
    """Starts the task runs of one document run, and counts them."""

    def __init__(self, pin: str, flow_context: FlowRunContext) -> None:
        self.started = 0
        self._pin = pin
        self._flow_context = flow_context
        self._suspension = getattr(flow_context, _SUSPENSION, None)  # Prefect 3.7.0 has none
        # Made once: for any other return value Prefect works out a storage path, used or not.
        self._no_result = get_result_store().create_result_record(None)
        self._settings = get_settings_context()
        settings = self._settings.settings
        cloud = settings.cloud.model_copy(update={"enable_orchestration_telemetry": False})
        self._without_spans = self._settings.model_copy(
            update={"settings": settings.model_copy(update={"cloud": cloud})}
        )

    def context_for_steps(self) -> FlowRunContext:
        """The flow's context, less two things that would undo the journal's work.

        On a retry Prefect matches subflows by call order, which a resumed run does not keep; in a
        detached context each call gets a key of its own. And it raises a suspend just after any
        task, which would lose the result of a write; `stop_if_suspended` raises it between steps.
        """
        unsuspended = {_SUSPENSION: type(self._suspension)()} if self._suspension else {}
        return self._flow_context.model_copy(update={"detached": True, **unsuspended})

    def stop_if_suspended(self) -> None:
        if self._suspension:
            self._suspension.raise_if_requested()

    def without_spans(self) -> SettingsContext:
        """Each step already has a span of ours, which holds no exception text."""
        return self._without_spans.model_copy()

    def task(
        self, base: Task[..., Any], label: str, name: str, options: StepOptions | None
    ) -> Task[..., Any]:
        task = configured(base, options)
        task.name = task.task_key = label
        task.task_run_name = name.replace("{", "{{").replace("}", "}}")  # it is a template
        task.version = self._pin
        return task

    async def run(
        self,
        visit: Visit,
        work: Callable[[], Awaitable[T]],
        *,
        label: str,
        name: str,
        after: Collection[UUID],
        task_run_id: UUID,
        options: StepOptions | None = None,
        quiet: bool = False,
    ) -> T:
        async def located() -> T:
            try:
                async with within_limits(options):
                    return await work()
            except WorkflowError as error:
                if error.execution_path in (None, visit.path):
                    log_failure(visit.locate(error))
                raise

        self.started += 1
        job = _Job(located, self._settings, self._no_result, quiet)
        with self.without_spans(), _holding(job):
            await run_task_async(
                self.task(_STEP, label, name, options),
                task_run_id=task_run_id,
                parameters={"after": None},
                dependencies={"after": {TaskRunResult(id=upstream) for upstream in after}},
                return_type="state",
            )
        if job.error:
            raise job.error
        if not job.results:
            raise WorkflowError("Prefect did not start the task run", code="task_not_started")
        return job.results.pop()
