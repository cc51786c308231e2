"""What a visit's span is called, and what it says. Nothing here reads the run's data.

The `gen_ai.*` names are those of OpenTelemetry's conventions for generative AI.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Final

from agentrun_core.document.nodes import ProseArtifact
from agentrun_core.errors import WorkflowError
from agentrun_core.execution.observers import Visit
from agentrun_core.host.limits import TOKENS

Attributes = dict[str, Any]

_OPERATIONS: Final = {
    **dict.fromkeys(("run", "workflow"), "invoke_workflow"),
    **dict.fromkeys(("agent", "decide", "extract", "report"), "invoke_agent"),
    **dict.fromkeys(("call", "tool"), "execute_tool"),
}
_WITHOUT_OWN_PATH = frozenset(("attempt", "branch", "decision", "repair", "tool"))
_FACT_NAMES = {
    "workflow": "gen_ai.workflow.name",
    "tool": "gen_ai.tool.name",
    "model": "gen_ai.request.model",
    "provider": "gen_ai.provider.name",
    "status": None,
    "trace_id": None,
}


def operation_of(visit: Visit) -> str | None:
    if visit.kind == "artifact" and isinstance(visit.place.node, ProseArtifact):
        return "invoke_agent"
    return _OPERATIONS.get(visit.kind)


def name_of(visit: Visit) -> str:
    """Made of the document's own words, so there are only as many names as nodes."""
    subject = visit.facts.get("tool") or visit.facts.get("workflow") or visit.label
    return f"{operation_of(visit) or visit.kind} {subject}"


def identity_of(visit: Visit) -> Attributes:
    """What is known at the start, and so what a sampler can see."""
    kind = visit.kind
    path = f"{visit.path}#{kind}" if kind in _WITHOUT_OWN_PATH else visit.path
    attributes = {
        "agentrun.pin": visit.context.workflow.pin,
        "agentrun.execution_path": path,
        "agentrun.node.kind": kind,
        "agentrun.label": visit.label,
    }
    if operation := operation_of(visit):
        attributes["gen_ai.operation.name"] = operation
        if operation == "invoke_agent":
            attributes["gen_ai.agent.name"] = visit.label
    return attributes


def outcome_of(visit: Visit) -> str:
    escalated_run = visit.status == "ok" and visit.facts.get("status") == "escalated"
    return "escalated" if escalated_run else visit.status


def is_container_of_spend(visit: Visit) -> bool:
    """A remote child's usage is already on its own steps."""
    return visit.kind in ("run", "workflow")


def ending_of(visit: Visit, *, own_model_spans: bool) -> Attributes:
    attributes: Attributes = {"agentrun.outcome": outcome_of(visit)}
    for fact, value in visit.facts.items():
        if value is not None and (name := _FACT_NAMES.get(fact, f"agentrun.{fact}")):
            attributes[name] = json.dumps(value) if isinstance(value, Mapping) else value
    if visit.replayed:
        attributes["agentrun.replayed"] = True
    if is_container_of_spend(visit):
        spent = visit.context.budget.spent if visit.kind == "run" else visit.usage
        attributes.update({f"agentrun.total.{name}": amount for name, amount in spent.items()})
    else:
        for name, amount in visit.usage.items():
            if name in TOKENS and not own_model_spans:
                attributes.update(_tokens(name, amount, visit.facts.get(f"traced_{name}")))
            else:
                attributes[f"agentrun.{name}"] = amount
    if visit.status == "failed":
        attributes["error.type"] = error_type(visit.error)
    return attributes


def _tokens(name: str, total: float, traced: float | None) -> Attributes:
    """A backend adds up `gen_ai.usage`, so that leaves out what other spans already count."""
    attributes: Attributes = {} if traced is None else {f"agentrun.{name}": total}
    if traced != total:
        attributes[f"gen_ai.usage.{name}"] = total - (traced or 0)
        attributes["openinference.span.kind"] = "LLM"  # Phoenix adds up no other kind
    return attributes


def error_type(error: BaseException | None) -> str:
    return error.code if isinstance(error, WorkflowError) else type(error).__name__


def describe_failure(error: BaseException | None) -> str:
    """Its code and the class of its cause. Any message could quote a prompt or a result."""
    cause = error.__cause__ if error else None
    return f"{error_type(error)} ({type(cause).__name__})" if cause else error_type(error)
