"""What must hold on Prefect before any step runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound

from agentrun_core.admission.workflow import Workflow
from agentrun_core.document import nodes as n
from agentrun_core.errors import AdmissionError, Issue, PinMismatchError
from agentrun_core.host.grants import grant_for
from agentrun_core.host.host import Host
from agentrun_prefect.layout import Layout, Slot
from agentrun_prefect.parameters import deployed_pin
from agentrun_prefect.remote_children import EXPECTED_PIN_LABEL, child_at
from agentrun_prefect.user_tasks import caches_result


async def require_deployed_pin(client: PrefectClient, flow_run: FlowRun, pin: str) -> None:
    """Prefect runs whatever the worker finds, so we hold a deployment to its document."""
    expected = flow_run.labels.get(EXPECTED_PIN_LABEL)
    if expected is None and flow_run.deployment_id:
        deployment = await client.read_deployment(flow_run.deployment_id)
        expected = deployed_pin(deployment.parameter_openapi_schema)
    if expected not in (None, pin):
        raise PinMismatchError(str(expected), pin)


async def admit(
    client: PrefectClient, workflow: Workflow[Any, Any], layout: Layout, host: Host
) -> None:
    issues = []
    limits: dict[tuple[str, bool], Slot] = {}
    for slot in layout.slots.values():
        issues += [_issue(slot, code, why) for code, why in _faults(slot, host)]
        if slot.options:
            limits |= {(name, False): slot for name in slot.options.concurrency}
            limits |= {(name, True): slot for name in slot.options.rate_limits}
            if slot.options.deployment and isinstance(slot.place.node, n.Child):
                pin = child_at(workflow, slot.place.pointer).pin
                if why := await _deployment_fault(client, slot.options.deployment, pin):
                    issues.append(_issue(slot, "DEPLOYMENT_UNUSABLE", why))
    for (name, is_rate), slot in limits.items():
        if why := await _limit_fault(client, name, is_rate=is_rate):
            issues.append(_issue(slot, "LIMIT_UNUSABLE", why))
    if issues:
        raise AdmissionError(workflow.name, issues)


def _issue(slot: Slot, code: str, why: str) -> Issue:
    return Issue(slot.place.pointer, code, f'"{slot.label}" {why}')


def _faults(slot: Slot, host: Host) -> Iterator[tuple[str, str]]:
    node, options = slot.place.node, slot.options
    tools = grant_for(node, host).tools
    for name, tool in tools.items():
        if tool.effect == "write" and any(map(caches_result, tool.layers())):
            risk = "caches its result, so Prefect could skip it; set cache_policy=NO_CACHE"
            yield "WRITE_UNSAFE", f'can call the write "{name}", which {risk}'
    if options and options.deployment and not isinstance(node, n.Child):
        yield "OPTIONS_INVALID", "is not a child workflow, so it cannot run as a deployment"
    if not (options and options.task_runner):
        return
    writes = any(tool.effect != "read" for tool in tools.values())
    counted = host.record_calls or host.limits.tool_calls is not None
    if writes or isinstance(node, n.ShellCall | n.ExecutorCall | n.Child):
        yield "WRITE_UNSAFE", "can write, and a task runner may run a lost task a second time"
    elif tools and counted and isinstance(node, n.Generative):
        yield "OPTIONS_INVALID", "has tools, whose calls on a task runner cannot be counted"


async def _deployment_fault(client: PrefectClient, name: str, pin: str) -> str | None:
    try:
        deployment = await client.read_deployment_by_name(name)
    except (ObjectNotFound, ValueError):
        return f'runs as the deployment "{name}" (flow/deployment), which does not exist'
    if (found := deployed_pin(deployment.parameter_openapi_schema)) != pin:
        return f'embeds pin {pin}, and the deployment "{name}" has {found or "no pin"}'
    return None


async def _limit_fault(client: PrefectClient, name: str, *, is_rate: bool) -> str | None:
    try:
        limit = await client.read_global_concurrency_limit_by_name(name)
    except ObjectNotFound:
        return f'names the global limit "{name}", which does not exist'
    if is_rate and not limit.slot_decay_per_second:
        return f'uses "{name}" as a rate limit, which needs a slot decay'
    return None
