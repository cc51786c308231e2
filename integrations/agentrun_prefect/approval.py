"""Asking a person in Prefect's UI whether a run may go past a gate."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable

from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext, TaskRunContext
from prefect.flow_runs import apause_flow_run, asuspend_flow_run
from prefect.input import RunInput
from pydantic import Field

from agentrun_core.errors import WorkflowError
from agentrun_core.host.requests import Approval, Escalation
from agentrun_core.journal.fingerprints import sha256
from agentrun_prefect.identity import CURRENT_SEAT
from agentrun_prefect.markdown import plain_markdown

_WEEK = 7 * 24 * 3600
_INPUTS = 200


class ApprovalForm(RunInput):
    approved: bool = Field(description="Go on past the gate. Otherwise the run ends as escalated.")
    note: str = Field(default="", description="Kept in the journal.")


def ask_in_ui(
    *, timeout: int = _WEEK, poll_interval: int = 5
) -> Callable[[Escalation], Awaitable[Approval]]:
    """For `Host(approve=...)`. Without an answer in `timeout` seconds the flow run fails.

    A deployment's run is suspended, which frees its process. Prefect cannot suspend any other run,
    a subflow or a task, so those are paused, and look for the answer every `poll_interval` seconds.
    """

    async def ask(escalation: Escalation) -> Approval:
        context, seat = FlowRunContext.get(), CURRENT_SEAT.get(None)
        if context is None or context.flow_run is None or seat is None:
            raise WorkflowError("ask_in_ui needs a run on Prefect", code="host_unsupported")
        flow_run = context.flow_run
        gate = f"gate-{sha256(f'{seat.journal.log} {escalation.execution_path}')[:16]}"
        async with get_client() as client:
            asked = [
                row
                for state in ("paused", "suspended")
                for row in await client.filter_flow_run_input(
                    flow_run.id, f"{state}-{gate}", _INPUTS, set()
                )
            ]
        if answers := [row.value for row in asked if row.key.endswith("-response")]:
            return _approval(ApprovalForm(**json.loads(answers[-1])))
        key = f"{gate}-{len(asked)}"  # Prefect takes a key once, and an earlier ask may have lapsed
        form = ApprovalForm.with_initial_data(description=_description(escalation))
        # Suspending ends the process, and with it any other run that is at work here.
        alone = len(seat.attempt.running) == 1 and TaskRunContext.get() is None
        if alone and flow_run.deployment_id and not flow_run.parent_task_run_id:
            return _approval(await asuspend_flow_run(form, timeout=timeout, key=key))
        while not seat.attempt.asking.acquire(blocking=False):
            await asyncio.sleep(0.1)
        try:
            return _approval(await apause_flow_run(form, timeout, poll_interval, key))
        finally:
            seat.attempt.asking.release()

    return ask


def _approval(form: ApprovalForm) -> Approval:
    return Approval(form.approved, form.note)


def _description(escalation: Escalation) -> str:
    texts = (escalation.label, escalation.kind, escalation.execution_path, escalation.summary)
    label, kind, path, summary = map(plain_markdown, texts)
    return f"**{label}** ({kind}) at {path}\n\n{summary}"
