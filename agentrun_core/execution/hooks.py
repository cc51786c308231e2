"""Calling the host's policy hooks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from agentrun_core.document import nodes as n
from agentrun_core.document.tree import Place, alias_of
from agentrun_core.document.values import JsonObject, NotJsonError, import_value, json_type
from agentrun_core.errors import AdapterError, WorkflowStateError
from agentrun_core.execution.context import Strand, as_failure
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.replay import keep, recall
from agentrun_core.host.policy import HookContext

T = TypeVar("T")


def hook_context(strand: Strand, visit: Visit) -> HookContext:
    return context_at(strand, visit.place, visit.path)


def context_at(strand: Strand, place: Place, path: str) -> HookContext:
    node, document = place.node, place.document
    return HookContext(
        label=place.label,
        execution_path=path,
        item=strand.item,
        workflow=document.name,
        output_schema_id=document.output.schema_id,
        kind="report" if isinstance(node, n.ProseArtifact) else node.node,
        out=vars(node).get("out"),
        as_=alias_of(node),
        terminal=isinstance(node, n.Submitting) and node.out == document.output.schema_id,
        _state=strand.state.copy(),
    )


def run_hook(hook: Callable[..., T], *args: Any) -> T:
    try:
        return hook(*args)
    except Exception as error:
        raise as_failure(error)  # noqa: B904 (it sets the cause)


def hook_object(value: object, hook: str) -> JsonObject:
    try:
        plain = import_value(value)
    except NotJsonError as error:
        raise AdapterError(f"what {hook} returned is not JSON", detail=str(error)) from None
    if type(plain) is not dict:
        raise AdapterError(f"{hook} should return an object, not {json_type(plain)}")
    return plain


def reserved_key() -> WorkflowStateError:
    summary = "only the host's decode_submission may write $host"
    return WorkflowStateError(summary, reason="reserved_state_key", path="$host")


def after_step(strand: Strand, visit: Visit, hook: Callable[[HookContext], Any]) -> None:
    """The patch is journaled, so that a resumed run has the same state."""
    name = f"{visit.path}#after"
    if record := recall(strand.context, name):
        patch = record["value"]
    else:
        patch = hook_object(run_hook(hook, hook_context(strand, visit)) or {}, "after_node")
        if "$host" in patch:
            raise reserved_key()
        keep(strand.context, name, patch)
    if patch:
        strand.state.update(patch)
        visit.emit("host.patched", keys=list(patch))


def checkpoint(strand: Strand, visit: Visit) -> None:
    policy = strand.context.host.policy
    if policy.checkpoint is None or strand.fan is not None or strand.prefix:
        return
    try:
        policy.checkpoint(hook_context(strand, visit))
    except Exception as error:
        visit.emit("checkpoint.failed", message=str(error)[:300])
        if policy.checkpoint_required:
            raise as_failure(error)  # noqa: B904 (it sets the cause)
