"""What happens around every node."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from agentrun_core.document.paths import StatePath, is_concrete
from agentrun_core.document.schemas import Catalog
from agentrun_core.document.tree import Place
from agentrun_core.document.values import JsonObject, json_type
from agentrun_core.errors import WorkflowStateError
from agentrun_core.execution import hooks
from agentrun_core.execution.context import Strand
from agentrun_core.execution.observers import Visit

NodeT = TypeVar("NodeT")


@dataclass(frozen=True, slots=True)
class Compiler:
    """What compiling the nodes of one document needs."""

    catalog: Catalog
    build: Callable[[Place, Compiler], Plan[Any]]

    def children(self, place: Place) -> list[Plan[Any]]:
        return [self.build(child, self) for child in place.children()]


class Plan(ABC, Generic[NodeT]):
    is_step: ClassVar[bool] = False
    """Steps emit `node.start` and `node.end`, and are followed by the `after_node` hook."""
    is_checkpointed: ClassVar[bool] = True

    def __init__(self, node: NodeT, place: Place, compiler: Compiler) -> None:
        self.node = node
        self.place = place
        self.kind: str = place.node.node
        self.label = place.label
        self._requires = [StatePath(path) for path in vars(node).get("requires") or ()]
        self.compile(compiler)

    @abstractmethod
    def compile(self, compiler: Compiler) -> None:
        """Prepares the node's schemas, paths and templates."""

    @abstractmethod
    async def work(self, strand: Strand, visit: Visit) -> None:
        """Does what the node does, and writes to the strand's state."""

    async def run(self, strand: Strand, path: str, parent: Visit) -> None:
        context = strand.context
        policy = context.host.policy
        strand.boundary()
        label = strand.prefix + self.label
        visit = Visit(context, self.kind, label, path, self.place, parent, strand.item)
        reports = self.is_step and context.listeners
        started = time.perf_counter()
        try:
            with visit:
                if policy.on_visit:
                    hooks.run_hook(policy.on_visit, hooks.hook_context(strand, visit))
                if reports:
                    visit.emit("node.start", kind=self.kind)
                for required in self._requires:
                    _require(required, strand.state)
                await self.work(strand, visit)
                if policy.after_node and self.is_step:
                    hooks.after_step(strand, visit, policy.after_node)
                if policy.checkpoint and self.is_checkpointed:
                    hooks.checkpoint(strand, visit)
        finally:
            if reports:
                _report_end(visit, time.perf_counter() - started)


def _report_end(visit: Visit, seconds: float) -> None:
    status = "failed" if visit.status == "cancelled" else visit.status
    error = {"error": (str(visit.error) or "cancelled")[:300]} if visit.error else {}
    visit.emit("node.end", kind=visit.kind, status=status, duration_ms=seconds * 1000, **error)


def _require(path: StatePath, state: JsonObject) -> None:
    if not is_concrete(path.read(state)):
        summary = f'it requires "{path.text}", which is absent or empty'
        raise WorkflowStateError(summary, reason="required_nonempty", path=path.text)


def list_at(path: StatePath, state: JsonObject) -> list[Any]:
    items = path.read(state)
    if type(items) is not list:
        summary = f'"{path.text}" should be a list, and is {json_type(items)}'
        raise WorkflowStateError(summary, reason="expected_list", path=path.text)
    return items
