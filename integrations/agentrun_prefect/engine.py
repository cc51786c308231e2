"""The engine that shows a run on Prefect: a task run for each step, with its true edges."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Final, TypeVar
from uuid import UUID, uuid4

from prefect import Flow, Task, get_run_logger

from agentrun_core.document import nodes as n
from agentrun_core.document.tree import position_of
from agentrun_core.document.values import JsonObject
from agentrun_core.errors import WorkflowError
from agentrun_core.execution.delivery import Delivery
from agentrun_core.execution.engine import Engine
from agentrun_core.execution.fan_out import FanOut
from agentrun_core.execution.observers import Visit
from agentrun_core.host.host import Host
from agentrun_prefect import delivery as prefect_delivery
from agentrun_prefect.layout import SHOWN_ITEMS, Layout, Slot
from agentrun_prefect.progress import showing_progress
from agentrun_prefect.remote_children import run_child_as_deployment
from agentrun_prefect.task_runner import call_on_task_runner
from agentrun_prefect.task_runs import TaskRuns, within_limits
from agentrun_prefect.user_tasks import call_user_task

T = TypeVar("T")

TASK_RUN_BUDGET: Final = 1000
"""A default server records about 22 task runs a second, and drops events when it falls behind."""


@dataclass(slots=True)
class PrefectEngine(Engine):
    """One line of execution."""

    layout: Layout
    task_runs: TaskRuns
    host: Host
    after: frozenset[UUID] = frozenset()
    """The task runs that the next one on this line follows."""
    allowance: int = TASK_RUN_BUDGET
    """This line's share of the budget."""
    in_map: bool = False
    in_large_map: bool = False
    grouped: bool = False
    """Whether this line is inside a group, where steps make no task runs of their own."""

    async def step(self, visit: Visit, work: Callable[[], Awaitable[T]]) -> T:
        self.task_runs.stop_if_suspended()
        slot = self.layout.slots[visit.place.pointer]
        node = slot.place.node
        tool = self.host.declared_tools[node.tool].fn if isinstance(node, n.ToolCall) else None
        if isinstance(tool, Task | Flow) or (slot.options and slot.options.task_runner):
            async with within_limits(slot.options):
                return await work()  # `call` makes the task run
        return await self._as_task_run(visit, slot, work)

    def call(
        self, visit: Visit, fn: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Awaitable[Any]:
        slot = self.layout.slots.get(visit.place.pointer)
        is_step = slot is not None and visit.kind not in ("tool", "run")
        if slot and is_step and slot.options and slot.options.task_runner:
            return call_on_task_runner(self, visit, slot, fn, args, kwargs)
        if isinstance(fn, Task | Flow) and not args:
            return call_user_task(self, visit, slot if is_step else None, fn, kwargs)
        return Engine.call(self, visit, fn, *args, **kwargs)

    async def child(
        self, visit: Visit, input: JsonObject, work: Callable[[Engine], Awaitable[JsonObject]]
    ) -> JsonObject:
        self.task_runs.stop_if_suspended()
        slot = self.layout.slots.get(visit.place.pointer)
        if slot is None:
            return await work(self)
        if slot.options and (deployment := slot.options.deployment):
            return await self._as_task_run(
                visit, slot, lambda: run_child_as_deployment(deployment, visit, input)
            )
        return await self._as_task_run(visit, slot, lambda: work(self._line(after=frozenset())))

    async def deliver(self, delivery: Delivery) -> JsonObject:
        self.task_runs.stop_if_suspended()
        return await prefect_delivery.deliver(delivery)

    def follow(self, visit: Visit, task_run_id: UUID) -> frozenset[UUID]:
        """Makes this task run the line's latest, and gives those that it follows."""
        visit.facts["task_run_id"] = str(task_run_id)
        before, self.after = self.after, frozenset([task_run_id])
        return before

    async def _as_task_run(self, visit: Visit, slot: Slot, work: Callable[[], Awaitable[T]]) -> T:
        if self.grouped and slot.options is None:
            return await work()
        task_run_id = uuid4()
        return await self.task_runs.run(
            visit,
            work,
            label=slot.label,
            name=slot.run_name(visit.path),
            after=self.follow(visit, task_run_id),
            task_run_id=task_run_id,
            options=slot.options,
            quiet=self.in_large_map,
        )

    def _line(self, **changes: Any) -> PrefectEngine:
        return dataclasses.replace(self, **changes)

    async def fan_out(self, visit: Visit, fan: FanOut) -> None:
        is_map = visit.kind == "map"
        weight = self.layout.weights[visit.place.pointer]
        if not weight or not fan.count:
            await Engine.fan_out(self, visit, fan)
            return
        allowance = min(self.allowance, TASK_RUN_BUDGET - self.task_runs.started)
        fits = fan.count * weight <= allowance or (not self.in_map and allowance > 0)
        shown = (
            not is_map or self.layout.options.task_per_step or (fits and fan.count <= SHOWN_ITEMS)
        )
        async with showing_progress(visit, fan, enabled=is_map and not self.in_map):
            if shown or self.grouped:
                ends = await self._part_by_part(fan, allowance // fan.count, is_map=is_map)
            else:
                ends = await self._in_groups(visit, fan, min(SHOWN_ITEMS, allowance))
        self.after = frozenset(ends - self.after) or self.after

    async def _part_by_part(self, fan: FanOut, allowance: int, *, is_map: bool) -> set[UUID]:
        ends: set[UUID] = set()
        in_map = self.in_map or is_map
        large = self.in_large_map or (is_map and fan.count > SHOWN_ITEMS)

        async def lane() -> None:
            while (index := fan.take()) is not None:
                line = self._line(allowance=allowance, in_map=in_map, in_large_map=large)
                await fan.run(index, line)
                ends.update(line.after)

        await fan.in_lanes(lane)
        return ends

    async def _in_groups(self, visit: Visit, fan: FanOut, most: int) -> set[UUID]:
        """Each lane puts several items, one after another, into each of its task runs."""
        ends: set[UUID] = set()
        size = math.ceil(fan.count / max(1, most - fan.concurrency))

        async def run_item(index: int) -> None:
            line = self._line(after=frozenset(), in_map=True, grouped=True)
            try:
                code = await fan.run(index, line)
            except WorkflowError as error:
                get_run_logger().error("Item %d failed: %s", index, error)
                raise
            if code:
                get_run_logger().warning("Item %d failed with %s, and was collected.", index, code)

        async def group(items: str, work: Callable[[], Awaitable[None]]) -> None:
            ends.add(task_run_id := uuid4())
            name = f"{visit.label}{position_of(visit.path)} ({items})"
            await self.task_runs.run(
                visit, work, label=visit.label, name=name, after=self.after, task_run_id=task_run_id
            )

        async def run_items(index: int | None, count: int) -> None:
            while index is not None:
                await run_item(index)
                count -= 1
                index = fan.take() if count else None

        async def grouping_lane() -> None:
            while (first := fan.take()) is not None:
                await group(f"group from item {first}", partial(run_items, first, size))

        if fan.concurrency * 2 <= most:
            await fan.in_lanes(grouping_lane)
        else:
            await group(
                f"{fan.count} items", lambda: fan.in_lanes(lambda: run_items(fan.take(), fan.count))
            )
        return ends
