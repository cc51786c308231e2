"""Python functions as steps: a `call` node in the document, and a tool beside it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final

from agentrun_core.authoring.conversion import (
    AnnotatedTypes,
    FunctionError,
    keyword_parameters,
    signature_of,
)
from agentrun_core.document import nodes as n
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.templates import PLACEHOLDER
from agentrun_core.document.values import JsonObject
from agentrun_core.host.tools import Effect, Tool

DEADLINE_S: Final = 300
"""Every call must have a deadline."""


@dataclass(frozen=True, slots=True)
class FunctionStep:
    """Make one with `step`."""

    tool: Tool
    """The function as its author wrote it."""
    fields: JsonObject
    """The keys of the `call` node that the author gave."""


def step(
    fn: Callable[..., Any],
    /,
    *,
    effect: Effect = "write",
    args: Mapping[str, Any] | None = None,
    as_: str | None = None,
    label: str | None = None,
    tool: str | None = None,
    deadline_s: float = DEADLINE_S,
    retry: n.Retry | Mapping[str, Any] | None = None,
    poll: n.Poll | Mapping[str, Any] | None = None,
    requires: Sequence[str] | None = None,
    metadata: Mapping[str, Any] | None = None,
    paths: Sequence[str] | None = None,
) -> FunctionStep:
    """A step that calls a sync or async function. Its return annotation is the result's schema.

    A parameter that has no default, and that `args` leaves out, reads the state key of its own
    name. `tool` defaults to the function's name, `label` to the tool's, and `as_` to the label.
    `effect` and `paths` are those of `Tool`, and stay out of the document.
    """
    fields: JsonObject = {"label": label, "tool": tool, "args": args, "as": as_}
    fields |= {"deadline_s": deadline_s, "retry": retry, "poll": poll}
    fields |= {"requires": requires, "metadata": metadata}
    given = {key: value for key, value in fields.items() if value is not None}
    return FunctionStep(Tool(fn, effect, paths=paths), given)


def call_node(function: FunctionStep) -> JsonObject:
    """The step's node, with the return annotation as its `out`."""
    fn, fields = function.tool.fn, function.fields
    name = fields.get("tool", getattr(fn, "__name__", ""))
    signature = signature_of(fn)
    if signature.return_annotation is signature.empty:
        raise FunctionError(f"{name or 'a function'} needs a return annotation to be a step")
    if "tool" not in fields and not name.isidentifier():
        raise FunctionError('this function has no name; give it one with step(..., tool="...")')
    label = fields.get("label", name)
    arguments = _arguments(name, signature, fields.get("args", {}))
    result = signature.return_annotation
    node = {"node": "call", "label": label, "via": "tool", "tool": name}
    node |= {"args": arguments} if arguments else {}
    node |= {"out": type(None) if result is None else result, "as": label}
    return node | {key: value for key, value in fields.items() if key != "args"}


def _arguments(name: str, signature: inspect.Signature, given: Mapping[str, Any]) -> JsonObject:
    parameters = keyword_parameters(signature)
    unsaid = [key for key, p in parameters.items() if p.default is p.empty and key not in given]
    arguments = {key: f"{{{key}}}" for key in unsaid} | dict(given)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        hint = "".join(did_you_mean(key, parameters) for key in given if key not in parameters)
        raise FunctionError(f"{name} cannot be called with keywords: {error}{hint}") from None
    for key in unsaid:
        if not PLACEHOLDER.fullmatch(arguments[key]):
            raise FunctionError(f'no placeholder can name "{key}" of {name}; give it in args')
    return arguments


def bound_tool(function: FunctionStep) -> Tool:
    """The function as a tool that takes and returns JSON."""
    fn = function.tool.fn
    types = AnnotatedTypes(fn)
    return replace(
        function.tool,
        conversion=types,
        description=inspect.getdoc(fn),
        parameters=types.parameters(),
    )
