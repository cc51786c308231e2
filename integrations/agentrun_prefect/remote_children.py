"""A child workflow that runs as a deployment, on another worker."""

from __future__ import annotations

import asyncio
import dataclasses
from contextlib import suppress
from functools import lru_cache
from typing import Any, Final
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.states import AwaitingRetry, Cancelling

from agentrun_core.admission.workflow import Bindings, Workflow
from agentrun_core.document import nodes as n
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.tree import root_of
from agentrun_core.document.values import JsonObject, value_at
from agentrun_core.errors import JournalError, WorkflowError
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.signals import Escalated
from agentrun_core.host.calling import in_thread
from agentrun_core.journal.fingerprints import sha256
from agentrun_otel import carrier
from agentrun_prefect.parameters import MAX_PARAMETER_BYTES, Parameters, parameter_bytes
from agentrun_prefect.recovery import get_result, status

EXPECTED_PIN_LABEL: Final = "agentrun.expected-pin"
TRACE_LABEL: Final = "__OTEL_TRACEPARENT"

_LONGEST_POLL_SECONDS = 5


def child_workflow(workflow: Workflow[Any, Any], label: str) -> Workflow:
    """The document that the `workflow` node with this label embeds, to deploy with `to_flow`."""
    children = {
        place.label: place.pointer
        for place in root_of(workflow.document).walk()
        if isinstance(place.node, n.Child)
    }
    if label not in children:
        summary = f'no workflow node is labelled "{label}"{did_you_mean(label, children)}'
        raise WorkflowError(summary, code="options_invalid")
    return child_at(workflow, children[label])


@lru_cache(maxsize=32)
def child_at(workflow: Workflow[Any, Any], pointer: str) -> Workflow:
    document = value_at(workflow.to_dict(), f"{pointer}/workflow")
    return Workflow(document, Bindings(tools=workflow.bindings.tools))


async def run_child_as_deployment(name: str, visit: Visit, input: JsonObject) -> JsonObject:
    context = visit.context
    child = child_at(context.workflow, visit.place.pointer)
    parameters = Parameters(child).for_input(input)
    if (size := parameter_bytes(parameters)) > MAX_PARAMETER_BYTES:
        raise WorkflowError(
            f"the child's input is {size:,} bytes, and Prefect takes {MAX_PARAMETER_BYTES:,}; "
            "pass a reference that a tool of the child reads",
            code="input_too_large",
        )
    if context.journal:
        await context.journal.flush()  # the child may write, and its input must not change after
    labels = {EXPECTED_PIN_LABEL: child.pin}
    if traceparent := carrier().get("traceparent"):
        labels[TRACE_LABEL] = traceparent
    async with get_client() as client:
        deployment = await client.read_deployment_by_name(name)
        flow_run = await client.create_flow_run_from_deployment(
            deployment.id,
            parameters=parameters,
            labels=dict(labels),
            idempotency_key=sha256(f"{context.run_id}\n{visit.path}"),
        )
        get_run_logger().info("The child is flow run %r (%s).", flow_run.name, flow_run.id)
        visit.facts["child_flow_run_id"] = str(flow_run.id)
        await _run_to_end(client, flow_run)
    return await _outcome(visit, flow_run.id)


async def _run_to_end(client: PrefectClient, flow_run: FlowRun) -> None:
    state = flow_run.state
    if state and state.is_final() and not state.is_completed():
        # An earlier attempt started this run. It resumes from its own journal.
        await client.set_flow_run_state(flow_run.id, AwaitingRetry(), force=True)
    pause = 0.2
    try:
        while not ((state := (await client.read_flow_run(flow_run.id)).state) and state.is_final()):
            await asyncio.sleep(pause := min(pause * 1.3, _LONGEST_POLL_SECONDS))
    except asyncio.CancelledError:
        with suppress(Exception):
            await client.set_flow_run_state(flow_run.id, Cancelling())
        raise


async def _outcome(visit: Visit, flow_run_id: UUID) -> JsonObject:
    try:
        result = await in_thread(get_result, flow_run_id)
    except JournalError:
        raise await in_thread(_failure_of, flow_run_id) from None
    spent = dataclasses.asdict(result.usage)
    visit.context.budget.charge(visit, spent, names=spent)
    if stop := result.escalation:
        path = f"{visit.path}/workflow{stop.execution_path}"
        raise Escalated(
            dataclasses.replace(stop, label=f"{visit.label}/{stop.label}", execution_path=path)
        )
    ending = result.to_json()
    return {"output": ending["output"]} if "output" in ending else {}


def _failure_of(flow_run_id: UUID) -> WorkflowError:
    """The child's own error, if it got as far as recording one."""
    error: JsonObject = {"code": "child_failed", "message": "see its logs"}
    with suppress(JournalError):
        error = next((run.error for run in status(flow_run_id) if run.error), error)
    failure = WorkflowError(
        f"flow run {flow_run_id} failed: {error['message']}", code=error["code"]
    )
    failure.item_failure = error.get("item_failure", False)
    return failure
