"""A workflow, compiled once into plans."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

from agentrun_core.admission.data_flow import check_data_flow
from agentrun_core.admission.workflow import Workflow
from agentrun_core.document import nodes as n
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.schemas import Catalog
from agentrun_core.document.tree import Place, root_of
from agentrun_core.document.values import JsonObject
from agentrun_core.errors import WorkflowError
from agentrun_core.execution.nodes import (
    calls,
    child,
    code,
    concurrent,
    control,
    generative,
    judgments,
)
from agentrun_core.execution.nodes.base import Compiler, Plan

_PLANS: dict[type[n.BaseNode], type[Plan[Any]]] = {
    n.Chain: control.ChainPlan,
    n.Loop: control.LoopPlan,
    n.Escalate: control.EscalatePlan,
    n.ValueRoute: control.ValueRoutePlan,
    n.JudgedRoute: control.JudgedRoutePlan,
    n.Map: concurrent.MapPlan,
    n.Parallel: concurrent.ParallelPlan,
    n.Child: child.ChildPlan,
    n.Code: code.CodePlan,
    n.Agent: generative.GenerativePlan,
    n.Decide: generative.GenerativePlan,
    n.Extract: generative.GenerativePlan,
    n.Report: generative.GenerativePlan,
    n.ProseArtifact: generative.GenerativePlan,
    n.FileArtifact: generative.FileArtifactPlan,
    n.Judge: judgments.JudgePlan,
    n.Pick: judgments.PickPlan,
    n.Sift: judgments.SiftPlan,
    n.ToolCall: calls.CallPlan,
    n.ExecutorCall: calls.CallPlan,
    n.ShellCall: calls.CallPlan,
}


def _build(place: Place, compiler: Compiler) -> Plan[Any]:
    return _PLANS[type(place.node)](place.node, place, compiler)


@dataclass(frozen=True, slots=True)
class Slice:
    """Part of a workflow: its root's steps from one label through another."""

    start: str
    """A label, or the beginning of one."""
    end: str | None = None
    """The last step to run. By default, the first."""
    seed: JsonObject | None = None
    """Laid over the input, in place of what earlier steps would have written."""


class Program:
    def __init__(self, document: n.Document) -> None:
        self.catalog = Catalog(document.schemas)
        self.root = _build(root_of(document), Compiler(self.catalog, _build))
        self.output = child.Output(document, self.catalog)
        self.places = list(self.root.place.walk())
        self.data_flow = lru_cache(maxsize=32)(partial(check_data_flow, document))
        """Checks the reads, given a frozenset of the input's keys."""

    def steps_in(self, part: Slice) -> list[Plan[Any]]:
        root = self.root
        steps = [step for _, step in root.steps] if isinstance(root, control.ChainPlan) else [root]
        labels = [step.label for step in steps]
        first, last = _position(part.start, labels), _position(part.end or part.start, labels)
        if last < first:
            summary = f'"{labels[last]}" comes before "{labels[first]}", so it cannot end the slice'
            raise WorkflowError(summary, code="slice_invalid")
        return steps[first : last + 1]


def _position(name: str, labels: list[str]) -> int:
    if name in labels:
        return labels.index(name)
    for index, label in enumerate(labels):
        if label.startswith(name):
            return index
    summary = f'no step of the root is labelled "{name}"{did_you_mean(name, labels)}'
    raise WorkflowError(summary, code="slice_invalid")


_programs: WeakKeyDictionary[Workflow[Any, Any], Program] = WeakKeyDictionary()


def program_of(workflow: Workflow[Any, Any]) -> Program:
    if workflow not in _programs:
        _programs[workflow] = Program(workflow.document)
    return _programs[workflow]
