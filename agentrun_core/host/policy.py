"""Hooks that belong to the host alone. No document can reach them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from agentrun_core.document.values import JsonObject
from agentrun_core.host.requests import Request


@dataclass(kw_only=True)
class HookContext(Request):
    """Where a hook is called. Inside a child it names the child, and `label` has no prefix."""

    workflow: str
    output_schema_id: str
    kind: str
    out: str | None
    as_: str | None
    terminal: bool
    """Whether this node submits its own document's output schema."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """Each hook is a quick, synchronous function."""

    system_blocks: Callable[[HookContext], Iterable[str]] | None = None
    """Text to add after a generative node's instructions."""
    submission_schema: Callable[[JsonObject, HookContext], JsonObject] | None = None
    """A wider schema, which the agent is given and its raw submission must meet."""
    decode_submission: Callable[[Any, HookContext], Mapping[str, Any]] | None = None
    """Splits a raw submission into `{"value": ..., "host": {...}}`; `host` joins `$host`."""
    after_node: Callable[[HookContext], Mapping[str, Any] | None] | None = None
    """Keys to merge into state after a step succeeds."""
    on_visit: Callable[[HookContext], object] | None = None
    """Called before every node. Raise to stop the run."""
    checkpoint: Callable[[HookContext], object] | None = None
    """Called after each node that is outside every map, parallel and child."""
    checkpoint_required: bool = False
    """Whether a failed checkpoint fails the run, rather than only emitting an event."""
