"""A workflow as a flow of its own."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, overload

from prefect import Flow
from prefect.client.schemas.objects import State
from prefect.states import Completed

import agentrun_otel
from agentrun_core.admission.workflow import InputT, OutputT, Workflow
from agentrun_core.document.files import FilePath
from agentrun_core.errors import WorkflowError
from agentrun_core.execution.observers import Observer
from agentrun_core.execution.program import Slice
from agentrun_core.execution.result import RunResult
from agentrun_core.host.host import Host
from agentrun_core.journal.stores import JournalStore
from agentrun_prefect.layout import Layout
from agentrun_prefect.options import PrefectOptions
from agentrun_prefect.parameters import Parameters
from agentrun_prefect.running import FlowJob
from agentrun_prefect.stopping import run_stoppable


class WorkflowFlow(Flow[..., RunResult[OutputT]], Generic[InputT, OutputT]):
    """A flow that finds its own entrypoint, which Prefect would look for inside `to_flow`."""

    built_in: str
    """The module whose import built this flow."""

    _served = False
    """A flow that serves itself is handed to each run as it is, and needs no entrypoint."""

    if TYPE_CHECKING:

        @overload  # type: ignore[override, no-overload-impl]
        def __call__(
            self, input: InputT = ..., /, *, return_state: Literal[True], **properties: Any
        ) -> State[RunResult[OutputT]]: ...
        @overload
        def __call__(self, input: InputT = ..., /, **properties: Any) -> RunResult[OutputT]: ...
    else:

        def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
            with agentrun_otel.auto_tracing():  # before Prefect opens the flow run's span
                return super().__call__(*args, **kwargs)

    def with_options(self, **options: Any) -> Self:
        changed: Any = super().with_options(**options)
        changed.__class__, changed.built_in = type(self), self.built_in
        return changed  # type: ignore[no-any-return]

    def serve(self, *args: Any, **kwargs: Any) -> None:
        self._served = True
        super().serve(*args, **kwargs)

    def to_deployment(self, *args: Any, **kwargs: Any) -> Any:
        self._name_entrypoint()
        return super().to_deployment(*args, **kwargs)

    async def ato_deployment(self, *args: Any, **kwargs: Any) -> Any:
        self._name_entrypoint()
        return await super().ato_deployment(*args, **kwargs)

    def _name_entrypoint(self) -> None:
        """Prefect builds an entrypoint from these names, unless `from_source` gave it one."""
        modules = [sys.modules[name] for name in (self.built_in, "__main__") if name in sys.modules]
        found = [
            (value is not self, module.__name__, name)
            for module in modules
            for name, value in vars(module).items()
            if isinstance(value, WorkflowFlow) and value.fn is self.fn
        ]
        if found:
            _, self.__module__, self.__name__ = min(found, key=lambda entry: entry[0])
            self.fn.__qualname__ = self.__name__
        elif not self._served and not getattr(self, "_storage", None):
            raise WorkflowError(
                f'a worker could not import the flow "{self.name}": assign it to a name at the '
                "top level of a module, as in `research = to_flow(workflow, host)`",
                code="no_entrypoint",
            )


def to_flow(
    workflow: Workflow[InputT, OutputT],
    host: Host | None = None,
    *,
    options: PrefectOptions | None = None,
    journal: FilePath | JournalStore | None = None,
    observers: Sequence[Observer] = (),
    **flow_options: Any,
) -> WorkflowFlow[InputT, OutputT]:
    """A Prefect flow whose parameters are the input's properties, and whose version is the pin.

    Other keywords are those of `prefect.flow`, such as `name`, `retries` and `task_runner`.
    """
    layout = Layout(workflow.document, options or PrefectOptions())
    parameters = Parameters(workflow)
    if "PREFECT__FLOW_RUN_ID" in os.environ:
        agentrun_otel.configure()  # a worker opens the flow run's span before our code runs

    def run(*args: Any, **kwargs: Any) -> Any:
        job = FlowJob(
            workflow=workflow,
            input=parameters.input_from(args, kwargs),
            host=host,
            layout=layout,
            observers=observers,
            journal=journal,
            whole_flow=True,
        )
        return _ending(run_stoppable(job.run()))

    run.__signature__ = parameters.signature  # type: ignore[attr-defined]
    flow: WorkflowFlow[InputT, OutputT] = WorkflowFlow(run, **_defaults(workflow) | flow_options)
    flow.built_in = _importing_module()
    return flow


def run_as_flow(
    workflow: Workflow[InputT, OutputT],
    input: InputT,
    host: Host | None = None,
    *,
    options: PrefectOptions | None = None,
    journal: FilePath | JournalStore | None = None,
    resume: bool = False,
    observers: Sequence[Observer] = (),
    slice: Slice | None = None,
) -> RunResult[OutputT]:
    """Runs a workflow as a new flow run, and gives or raises just what `run_workflow` would.

    The input is not stored as parameters, and bad input makes no flow run.
    """
    job = FlowJob(
        workflow=workflow,
        input=input,
        host=host,
        layout=Layout(workflow.document, options or PrefectOptions()),
        observers=observers,
        journal=journal,
        resume=resume,
        slice=slice,
        whole_flow=True,
    )
    job.admitted()

    def run() -> Any:
        return _ending(run_stoppable(job.run()))

    try:
        with agentrun_otel.auto_tracing():
            result: RunResult[OutputT] = Flow(run, retries=0, **_defaults(workflow))()
    except WorkflowError:
        if job.failure is None:
            raise
    else:
        return result
    raise job.failure


def _defaults(workflow: Workflow[Any, Any]) -> dict[str, Any]:
    return {
        "name": re.sub(r"[/%&><]", "-", workflow.name),
        "version": workflow.pin,
        "description": f"A Workflow v2 document with pin `{workflow.pin}`.",
        "validate_parameters": False,  # Prefect would coerce; the input schema decides
        "persist_result": False,  # the journal holds the result, as JSON
    }


def _ending(result: RunResult[Any]) -> RunResult[Any] | State[Any]:
    if stop := result.escalation:
        message = f'Escalated at "{stop.label}" as {stop.kind}.'
        return Completed(name="Escalated", message=message, data=result)
    return result


def _importing_module() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")) if frame else "__main__"
