"""One run of a workflow, from admission to its result."""

from __future__ import annotations

import asyncio
import dataclasses
import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any, Generic

from agentrun_core.admission.capabilities import missing_capabilities
from agentrun_core.admission.validation import checked_input
from agentrun_core.admission.workflow import InputT, OutputT, Workflow
from agentrun_core.document.files import FilePath
from agentrun_core.document.values import ABSENT, JsonObject, as_given, clone
from agentrun_core.errors import (
    AdmissionError,
    JournalError,
    RunCancelledError,
    WorkflowError,
    WorkflowInputInvalidError,
    WorkflowInvalidError,
)
from agentrun_core.execution.context import RunContext, Strand
from agentrun_core.execution.delivery import deliver
from agentrun_core.execution.engine import Engine
from agentrun_core.execution.observers import Observer, Visit
from agentrun_core.execution.program import Slice, program_of
from agentrun_core.execution.replay import keep, recall
from agentrun_core.execution.result import RunResult
from agentrun_core.execution.signals import Escalated, Halted
from agentrun_core.execution.supervision import supervised
from agentrun_core.execution.termination import sigterm
from agentrun_core.host.calling import in_thread, run_blocking
from agentrun_core.host.host import Host
from agentrun_core.host.requests import Approval, Escalation
from agentrun_core.journal.fingerprints import sha256
from agentrun_core.journal.history import History
from agentrun_core.journal.log import Journal
from agentrun_core.journal.owners import new_owner
from agentrun_core.journal.stores import JournalStore, MemoryStore, SqliteStore

_STOP = "/root#stop"
_BOUND = {"pin": "document", "input": "input", "sop": "SOP", "slice": "slice"}


class Run(Generic[OutputT]):
    """Making one admits the input and the host. Nothing runs until `execute`."""

    def __init__(
        self,
        workflow: Workflow[Any, OutputT],
        input: object,
        host: Host | None,
        *,
        observers: Sequence[Observer] = (),
        slice: Slice | None = None,
        elsewhere: Collection[str] = (),
    ) -> None:
        """`elsewhere` has the pointers of the `workflow` nodes whose children another host runs."""
        if not isinstance(workflow, Workflow):
            raise TypeError(
                f"expected a Workflow from load_workflow, not {type(workflow).__name__}"
            )
        host = host or Host()
        if workflow.bindings.tools:
            host = dataclasses.replace(host, tools={**workflow.bindings.tools, **host.tools})
        self.workflow = workflow
        self._program = program = program_of(workflow)
        self._steps = program.steps_in(slice) if slice else None
        self.input = self._admitted_input(input, slice)
        places = program.places
        if self._steps:
            places = [place for step in self._steps for place in step.place.walk()]
        if remote := tuple(f"{pointer}/workflow/" for pointer in elsewhere):
            places = [place for place in places if not place.pointer.startswith(remote)]
        if missing := missing_capabilities(places, host):
            raise AdmissionError(workflow.name, missing)
        self.context = RunContext(workflow, host, observers)
        self.visit = Visit(self.context, "run", workflow.name, "", program.root.place, None, None)
        """The outermost visit. Its facts `trace_id` and `flow_run_id` go into the result."""

    def _admitted_input(self, given: object, slice: Slice | None) -> JsonObject:
        document = self.workflow.document
        given = as_given(given)
        if slice:
            return checked_input(document, None, given) | checked_input(
                document, None, slice.seed or {}
            )
        state = checked_input(document, self._program.catalog, given)
        if issues := self._program.data_flow(frozenset(state)).errors:
            raise WorkflowInvalidError(document.name, issues)
        if "$host" in state:
            raise WorkflowInputInvalidError("the input is refused", ["$host is the host's own key"])
        return state

    @cached_property
    def input_hash(self) -> str:
        return self.context.fingerprints.of(self.input)

    async def execute(
        self, engine: Engine, journal: Journal | None = None, *, resume: bool = True
    ) -> RunResult[OutputT]:
        context, visit = self.context, self.visit
        if journal is None and context.host.approve:
            journal = Journal(MemoryStore())  # an approved run goes on by replaying itself
        if journal:
            self._adopt(await in_thread(journal.load), journal, resume=resume)
        visit.facts.update(
            workflow=self.workflow.name, pin=self.workflow.pin, run_id=context.run_id
        )
        with visit, ExitStack() as stack:
            if journal:
                owner = stack.enter_context(new_owner())
                await self._take_over(journal, owner, resume=resume)
            try:
                result = await supervised(context, lambda: self._through_approvals(engine))
            except BaseException as error:
                await self._record_failure(error)
                raise
            visit.facts["status"] = result.status
            ending = result.to_json()
            visit.carry(self.input, ending.get("output", ABSENT))
            if journal:
                journal.append({"type": "end", "status": result.status, "result": ending})
                await journal.flush()
        if (decode := self.workflow.bindings.decode_output) and "output" in ending:
            result.output = decode(result.output)
        return result

    def _binding(self) -> JsonObject:
        return {
            "pin": self.workflow.pin,
            "input": self.input_hash,
            "sop": sha256(self.context.host.sop.replace("\r\n", "\n")),
            "slice": [step.place.pointer for step in self._steps or ()],
        }

    def _adopt(self, history: History, journal: Journal, *, resume: bool) -> None:
        """Continues the run that a journal holds, provided that it is this same work."""
        start, context = history.start, self.context
        if start is None:
            return
        if not resume:
            raise JournalError(
                f"journal {journal.store.name} already holds a run; continue it with resume=True "
                "(--resume), or name a new file",
                code="journal_exists",
            )
        binding = self._binding()
        if changed := [name for key, name in _BOUND.items() if start[key] != binding[key]]:
            raise JournalError(
                f"cannot resume: the {' and the '.join(changed)} changed. The run began with pin "
                f"{start['pin']}, and this attempt has pin {binding['pin']}. Restore what changed, "
                "or start a new run",
                code="pin_mismatch" if "document" in changed else "binding_mismatch",
            )
        context.identify(start["run"])
        context.notes = clone(start["notes"])
        self.visit.facts["attempt"] = history.attempts + 1

    async def _take_over(self, journal: Journal, owner: JsonObject, *, resume: bool) -> None:
        context = self.context
        owner["flow_run_id"] = self.visit.facts.get("flow_run_id")

        def opening(history: History) -> list[JsonObject]:
            self._adopt(history, journal, resume=resume)  # another attempt may have come first
            if history.start:
                return [owner]
            start = {"type": "start", "workflow": self.workflow.name, "run": context.run_id}
            return [start | journal.identity | self._binding() | {"notes": context.notes}, owner]

        await in_thread(journal.take_over, opening)
        journal.owned.set()
        context.journal = journal
        context.budget.resume(journal)

    async def _record_failure(self, error: BaseException) -> None:
        if journal := self.context.journal:
            end: JsonObject = {"type": "end", "status": "stopped"}
            if isinstance(error, WorkflowError) and not isinstance(error, RunCancelledError):
                end.update(status="failed", error=error.redacted().to_json())
            journal.append(end)
            with suppress(JournalError):
                await journal.flush()

    async def _through_approvals(self, engine: Engine) -> RunResult[OutputT]:
        while True:
            strand = Strand(self.context, self.input.copy(), engine)
            if (stop := self._standing_stop()) is None:
                try:
                    return await self._complete(strand)
                except Escalated as raised:
                    self._keep_stop(stop := raised)
            escalation = stop.escalation
            if not (stop.gate and await self._approved(strand, escalation)):
                self.visit.facts["escalation"] = escalation.kind
                return self._result(
                    status="escalated", state=escalation.state, escalation=escalation
                )

    def _keep_stop(self, stop: Escalated) -> None:
        """A replay would let the siblings that this stopped race it to their next write."""
        path = stop.escalation.execution_path
        if "/items/" in path or "/branches/" in path:
            escalation = stop.escalation.to_json() | {"state": stop.escalation.state}
            keep(self.context, _STOP, {"escalation": escalation, "gate": stop.gate})

    def _standing_stop(self) -> Escalated | None:
        if not (record := recall(self.context, _STOP)):
            return None
        escalation = Escalation(**record["value"]["escalation"])
        answer = recall(self.context, f"{escalation.execution_path}#approval")
        if answer and answer["value"]["approved"]:
            return None
        return Escalated(escalation, gate=record["value"]["gate"])

    async def _complete(self, strand: Strand) -> RunResult[OutputT]:
        if self._steps:
            for step in self._steps:
                await step.run(strand, step.place.pointer, self.visit)
            focus = {"from": self._steps[0].label, "to": self._steps[-1].label}
            return self._result(status="complete", state=strand.state, focus=focus)
        await self._program.root.run(strand, "/root", self.visit)
        output = self._program.output.of(strand.state)
        receipt = await deliver(strand)
        return self._result(status="complete", state=strand.state, output=output, receipt=receipt)

    async def _approved(self, strand: Strand, escalation: Escalation) -> bool:
        context, name = self.context, f"{escalation.execution_path}#approval"
        if context.host.approve is None or context.journal is None or recall(context, name):
            return False
        if context.cancelled:
            raise Halted
        await context.journal.flush()
        shown = dataclasses.replace(escalation, state=clone(escalation.state))
        with context.clock_stopped():
            answer = await strand.call(self.visit, context.host.approve, shown)
        if not isinstance(answer, Approval):
            answer = Approval(answer is True)
        keep(context, name, {"approved": answer.approved, "note": answer.note})
        await context.journal.flush()
        if answer.approved:
            context.proceed()
        return answer.approved

    def _result(self, **fields: Any) -> RunResult[OutputT]:
        return RunResult(
            pin=self.workflow.pin,
            run_id=self.context.run_id,
            usage=self.context.budget.usage,
            trace_id=self.visit.facts.get("trace_id"),
            flow_run_id=self.visit.facts.get("flow_run_id"),
            **fields,
        )


async def arun_workflow(
    workflow: Workflow[InputT, OutputT],
    input: InputT,
    host: Host | None = None,
    *,
    journal: FilePath | JournalStore | None = None,
    resume: bool = False,
    observers: Sequence[Observer] = (),
    slice: Slice | None = None,
) -> RunResult[OutputT]:
    """Runs a workflow in this process. Cancel the task to stop it.

    With `journal`, a file or a store, the run is durable, and `resume=True` continues it.
    """
    if resume and journal is None:
        raise ValueError("resume=True needs the journal to resume from")
    run = Run(workflow, input, host, observers=observers, slice=slice)
    if journal is None:
        return await run.execute(Engine())
    if not isinstance(journal, str | os.PathLike):
        return await run.execute(Engine(), Journal(journal), resume=resume)
    store = SqliteStore(journal)
    try:
        return await run.execute(Engine(), Journal(store), resume=resume)
    finally:
        await in_thread(store.close)


def run_workflow(
    workflow: Workflow[InputT, OutputT],
    input: InputT,
    host: Host | None = None,
    *,
    journal: FilePath | JournalStore | None = None,
    resume: bool = False,
    observers: Sequence[Observer] = (),
    slice: Slice | None = None,
) -> RunResult[OutputT]:
    """`arun_workflow`, for code that is not async. Ctrl-C and SIGTERM stop it in good order."""
    run = arun_workflow(
        workflow, input, host, journal=journal, resume=resume, observers=observers, slice=slice
    )

    async def main() -> RunResult[OutputT]:
        task = asyncio.current_task()
        assert task is not None
        with sigterm.cancelling(task):
            return await run

    return run_blocking(main())
