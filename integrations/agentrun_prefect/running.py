"""Running a workflow inside a flow."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from typing import Any, Generic

from prefect.client.base import ServerType
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.context import AsyncClientContext, FlowRunContext
from prefect.exceptions import Pause

from agentrun_core.admission.workflow import InputT, OutputT, Workflow
from agentrun_core.document.files import FilePath
from agentrun_core.errors import WorkflowError
from agentrun_core.execution.observers import Observer
from agentrun_core.execution.program import Slice
from agentrun_core.execution.result import RunResult
from agentrun_core.execution.run import Run
from agentrun_core.host.host import Host
from agentrun_core.journal.log import Journal
from agentrun_core.journal.stores import JournalStore, SqliteStore
from agentrun_otel import Tracing, auto_tracing, end_flow_span
from agentrun_prefect.admission import admit, require_deployed_pin
from agentrun_prefect.engine import PrefectEngine
from agentrun_prefect.identity import open_journal
from agentrun_prefect.layout import Layout
from agentrun_prefect.options import PrefectOptions
from agentrun_prefect.remote_children import TRACE_LABEL
from agentrun_prefect.reporting import announce, at_best, until_recorded
from agentrun_prefect.stopping import run_stoppable, stoppable
from agentrun_prefect.summary import Summary
from agentrun_prefect.task_runs import (
    TaskRuns,
    log_failure,
    outside_transactions,
)

PIN_LABEL = "agentrun.pin"


@dataclass(kw_only=True)
class FlowJob(Generic[OutputT]):
    """One call of a workflow within the current flow run."""

    workflow: Workflow[Any, OutputT]
    input: object
    host: Host | None
    layout: Layout
    observers: Sequence[Observer] = ()
    key: str | None = None
    journal: FilePath | JournalStore | None = None
    resume: bool | None = None
    """Set for a journal that holds this one run, whichever flow run continues it."""
    slice: Slice | None = None
    whole_flow: bool = False
    """Whether the flow does nothing else."""
    failure: WorkflowError | None = None
    """The error with its cause, which stays in this process."""

    def admitted(self, observers: Sequence[Observer] = ()) -> Run[OutputT]:
        return Run(
            self.workflow,
            self.input,
            self.host,
            observers=observers,
            slice=self.slice,
            elsewhere=self.layout.remote_children,
        )

    async def run(self) -> RunResult[OutputT]:
        flow_context = FlowRunContext.get()
        if flow_context is None or flow_context.flow_run is None:
            raise WorkflowError(
                "run_in_flow needs a running flow: call it inside a @flow, or use to_flow",
                code="no_flow_run",
            )
        try:
            async with AsyncClientContext.get_or_create() as context:
                return await self._traced(context.client, flow_context, flow_context.flow_run)
        except WorkflowError as error:
            self.failure = error
        except Pause:
            end_flow_span()  # Prefect would leave it open, and our spans without their parent
            raise
        log_failure(self.failure)
        # Prefect pickles and exports what a flow raises, so this has no cause and no context.
        raise self.failure.redacted()

    async def _traced(
        self, client: PrefectClient, flow_context: FlowRunContext, flow_run: FlowRun
    ) -> RunResult[OutputT]:
        if self.whole_flow:
            await require_deployed_pin(client, flow_run, self.workflow.pin)
        summary = Summary() if self.layout.options.summary else None
        observers = [*self.observers, *filter(None, [summary])]
        with ExitStack() as stack:
            automatic = stack.enter_context(auto_tracing(str(flow_run.labels.get(TRACE_LABEL, ""))))
            if not any(isinstance(observer, Tracing) for observer in observers):
                observers += automatic
            run = self.admitted(observers)
            run.visit.facts["flow_run_id"] = str(flow_run.id)
            await admit(client, self.workflow, self.layout, run.context.host)
            task_runs = TaskRuns(self.workflow.pin, flow_context)
            labelled = asyncio.create_task(
                at_best(
                    "label the run",
                    client.update_flow_run_labels(flow_run.id, {PIN_LABEL: self.workflow.pin}),
                )
            )
            try:
                return await self._executed(run, task_runs)
            finally:
                await labelled
                if summary and run.context.journal:
                    await at_best(
                        "publish the summary", summary.publish(client, flow_run.id, run.visit)
                    )
                if client.server_type is ServerType.EPHEMERAL:
                    await until_recorded(client, flow_run.id, task_runs.started)

    async def _executed(self, run: Run[OutputT], task_runs: TaskRuns) -> RunResult[OutputT]:
        engine = PrefectEngine(self.layout, task_runs, run.context.host)
        try:
            async with self._journal(run) as journal:
                with outside_transactions(), task_runs.context_for_steps():
                    result = await run.execute(engine, journal, resume=self.resume is not False)
        except WorkflowError as error:
            announce(run.visit, error)
            raise
        announce(run.visit, result)
        return result

    @asynccontextmanager
    async def _journal(self, run: Run[OutputT]) -> AsyncIterator[Journal]:
        async with AsyncExitStack() as stack:
            store = self.journal
            if isinstance(store, str | os.PathLike):
                store = stack.enter_context(closing(SqliteStore(store)))
            if store is not None and self.resume is not None:
                yield Journal(store)
            else:
                opened = open_journal(run, key=self.key, store=store, whole_flow=self.whole_flow)
                yield await stack.enter_async_context(opened)


async def arun_in_flow(
    workflow: Workflow[InputT, OutputT],
    input: InputT,
    host: Host | None = None,
    *,
    key: str | None = None,
    options: PrefectOptions | None = None,
    journal: FilePath | JournalStore | None = None,
    observers: Sequence[Observer] = (),
) -> RunResult[OutputT]:
    """Runs a workflow within the current flow run, and resumes it when that is retried.

    `key` names this call across retries. Without one it is known by its document and input.
    """
    return await stoppable(_job(workflow, input, host, key, options, journal, observers).run())


def run_in_flow(
    workflow: Workflow[InputT, OutputT],
    input: InputT,
    host: Host | None = None,
    *,
    key: str | None = None,
    options: PrefectOptions | None = None,
    journal: FilePath | JournalStore | None = None,
    observers: Sequence[Observer] = (),
) -> RunResult[OutputT]:
    """`arun_in_flow`, for a flow that is not async."""
    return run_stoppable(_job(workflow, input, host, key, options, journal, observers).run())


def _job(
    workflow: Workflow[Any, OutputT],
    input: object,
    host: Host | None,
    key: str | None,
    options: PrefectOptions | None,
    journal: FilePath | JournalStore | None,
    observers: Sequence[Observer],
) -> FlowJob[OutputT]:
    layout = Layout(workflow.document, options or PrefectOptions())
    return FlowJob(
        workflow=workflow,
        input=input,
        host=host,
        layout=layout,
        observers=observers,
        key=key,
        journal=journal,
    )
