"""The document's node models, widened to take what authors have at hand.

A field that holds a node also takes a mapping or a function, and one that names a schema also
takes a type. These fields are kept as written, and `define_workflow` checks them.
"""

# Widening a field is the point of each subclass, and none of them reaches the interpreter.
# mypy: disable-error-code="assignment"

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import GetPydanticSchema

from agentrun_core.admission.workflow import Workflow
from agentrun_core.authoring.functions import FunctionStep
from agentrun_core.document import nodes as n
from agentrun_core.document.predicates import Predicate

T = TypeVar("T")

Step = n.BaseNode | FunctionStep | Callable[..., Any] | Mapping[str, Any]
"""Anything that can stand where a node does."""

_Unchecked = Annotated[T, GetPydanticSchema(lambda _, handler: handler(Any))]
_Part = _Unchecked[T | Mapping[str, Any]]
_Schema = _Unchecked[str | type[Any]]


class Verify(n.Verify):
    """Questions that a judge must be satisfied on before a submission counts."""

    out: _Schema


class Agent(n.Agent):
    """A model works, with tools, until it submits a value."""

    out: _Schema
    verify: _Part[n.Verify | None] = None


class Decide(n.Decide):
    """A model makes a decision."""

    out: _Schema
    verify: _Part[n.Verify | None] = None


class Extract(n.Extract):
    """A model extracts a value."""

    out: _Schema
    verify: _Part[n.Verify | None] = None


class Judge(n.Judge):
    """Asks a judge the questions of a schema."""

    out: _Schema


class Sift(n.Sift):
    """Asks a judge about each item of a list, and keeps those that pass."""

    out: _Schema
    keep: _Part[n.Keep | None] = None


class ToolCall(n.ToolCall):
    """Calls one of the host's tools."""

    out: _Schema
    retry: _Part[n.Retry | None] = None
    poll: _Part[n.Poll | None] = None


class ExecutorCall(n.ExecutorCall):
    """Has the host run JavaScript that may call tools."""

    out: _Schema
    retry: _Part[n.Retry | None] = None
    poll: _Part[n.Poll | None] = None


class ShellCall(n.ShellCall):
    """Has the host run a shell command."""

    retry: _Part[n.Retry | None] = None
    poll: _Part[n.Poll | None] = None


class Escalate(n.Escalate):
    """Ends the run as escalated when a predicate holds."""

    when: _Part[Predicate]


class Chain(n.Chain):
    """Runs its steps in order."""

    steps: _Unchecked[Sequence[Step]]


class Map(n.Map):
    """Runs its body once for each item of a list."""

    body: _Unchecked[Step]


class Parallel(n.Parallel):
    """Runs its branches together, and merges what they write."""

    branches: _Unchecked[Sequence[Step]]


class Loop(n.Loop):
    """Repeats its body until a predicate holds, up to a bound."""

    body: _Unchecked[Step]
    until: _Part[Predicate]


class Branch(n.Branch):
    """One way out of a route."""

    body: _Unchecked[Step]


class ValueRoute(n.ValueRoute):
    """Takes the branch that a string in state names."""

    branches: Mapping[str, _Part[n.Branch]]


class JudgedRoute(n.JudgedRoute):
    """Takes the branch that a judge chooses."""

    branches: Mapping[str, _Part[n.Branch]]
    unsure: _Part[n.Unsure | None] = None


class Child(n.Child):
    """Runs another workflow on an input of its own. The child's functions come with it."""

    workflow: _Part[Workflow[Any, Any]]
    out: _Schema
