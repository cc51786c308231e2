"""Nodes that run things together: map and parallel."""

from __future__ import annotations

from typing import Any

from agentrun_core.document import nodes as n
from agentrun_core.document.paths import StatePath
from agentrun_core.document.tree import alias_of
from agentrun_core.document.values import ABSENT, JsonObject, equal
from agentrun_core.errors import WorkflowError, WorkflowStateError
from agentrun_core.execution.context import Strand
from agentrun_core.execution.engine import Engine
from agentrun_core.execution.fan_out import FanOut, is_item_failure
from agentrun_core.execution.nodes.base import Compiler, Plan, list_at
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.replay import keep, recall
from agentrun_core.execution.signals import Escalated
from agentrun_core.host.requests import Item

_MESSAGE_CHARACTERS = 300


class MapPlan(Plan[n.Map]):
    def compile(self, compiler: Compiler) -> None:
        (self._body,) = compiler.children(self.place)
        self._items = StatePath(self.node.items_path)
        self._result = StatePath(self.node.result_path) if self.node.result_path else None
        self._body_key = alias_of(self.node.body)
        self._collects = self.node.on_item_failure == "collect"

    async def work(self, strand: Strand, visit: Visit) -> None:
        items = list_at(self._items, strand.state)
        results: list[Any] = [None] * len(items)
        rows: dict[int, JsonObject] = {}
        visit.facts["items"] = len(items)

        async def run_item(index: int, engine: Engine, fan: FanOut) -> str | None:
            state = {**strand.state, "item": items[index], "item_index": index}
            item = Item(visit.label, index)
            line = Strand(strand.context, state, engine, strand.prefix, item, fan)
            if row := await self._run_item(line, visit, index):
                rows[index] = row
                detail = {key: value for key, value in row.items() if key != "message"}
                visit.emit("map.item_failed", **detail)
                return str(row["code"])
            results[index] = self._result_of(line.state)
            return None

        fan = FanOut(strand, len(items), self.node.max_concurrency, run_item)
        try:
            await strand.engine.fan_out(visit, fan)
        except Exception as error:
            visit.emit(
                "map.escalated" if isinstance(error, Escalated) else "map.failed",
                completed=fan.finished - len(rows),
                of=len(items),
                message=str(error)[:_MESSAGE_CHARACTERS],
                **({"collected": len(rows)} if self._collects else {}),
            )
            raise
        strand.state[self.node.as_] = results
        if self.node.failed_as:
            visit.facts["items_failed"] = len(rows)
            strand.state[self.node.failed_as] = [rows[index] for index in sorted(rows)]

    async def _run_item(self, line: Strand, visit: Visit, index: int) -> JsonObject | None:
        """Gives the item's row if its failure was collected, now or before a resume."""
        path = f"{visit.path}/items/{index}"
        if self._collects and (record := recall(line.context, f"{path}#collected")):
            row: JsonObject = record["value"]
            return row
        try:
            with visit.part("item", path, index=index) as item:
                await self._body.run(line, f"{path}/body", item)
                if self._result and self._result.read(line.state) is ABSENT:
                    summary = f'item {index} left nothing at resultPath "{self._result.text}"'
                    raise WorkflowStateError(
                        summary, reason="missing_map_result", path=self._result.text
                    )
        except (WorkflowError, Escalated) as error:
            if not (self._collects and is_item_failure(error)) or line.stopping:
                raise
            row = _failure_row(index, error)
            keep(line.context, f"{path}#collected", row)
            return row
        return None

    def _result_of(self, state: JsonObject) -> Any:
        if self._result:
            return self._result.read(state)
        return state.get(self._body_key) if self._body_key else state


def _failure_row(index: int, error: WorkflowError | Escalated) -> JsonObject:
    if isinstance(error, Escalated):
        stop = error.escalation
        row = {
            "label": stop.label,
            "code": stop.kind,
            "message": stop.summary,
            "needs_review": True,
        }
    else:
        row = {"label": error.label, "code": error.code, "message": error.detail or error.summary}
    return {"item_index": index, **row, "message": str(row["message"])[:_MESSAGE_CHARACTERS]}


class ParallelPlan(Plan[n.Parallel]):
    def compile(self, compiler: Compiler) -> None:
        self._branches = compiler.children(self.place)

    async def work(self, strand: Strand, visit: Visit) -> None:
        states = [strand.state.copy() for _ in self._branches]

        async def run_branch(index: int, engine: Engine, fan: FanOut) -> None:
            line = Strand(strand.context, states[index], engine, strand.prefix, strand.item, fan)
            with visit.part("branch", f"{visit.path}/branches/{index}", index=index) as branch:
                await self._branches[index].run(line, branch.path, branch)

        await strand.engine.fan_out(visit, FanOut(strand, len(states), len(states), run_branch))
        strand.state.update(_merged(strand.state, states))


def _merged(start: JsonObject, branches: list[JsonObject]) -> JsonObject:
    written: JsonObject = {}
    host: JsonObject = {}
    for state in branches:
        for key, value in state.items():
            if equal(value, start.get(key, ABSENT)):
                continue
            if key == "$host":
                _merge_host(host, start.get("$host", {}), value)
            elif key in written:
                raise _conflict(key)
            else:
                written[key] = value
    return {**written, "$host": {**start.get("$host", {}), **host}} if host else written


def _merge_host(merged: JsonObject, start: JsonObject, branch: JsonObject) -> None:
    for key, value in branch.items():
        before = start.get(key, ABSENT)
        if equal(value, before) or equal(value, merged.get(key, ABSENT)):
            continue
        base = [] if before is ABSENT else before
        if key not in merged:
            merged[key] = value
        elif _extends(value, base) and _extends(merged[key], base):
            merged[key] = merged[key] + value[len(base) :]
        else:
            raise _conflict(f"$host.{key}")


def _extends(value: Any, base: Any) -> bool:
    return type(value) is list and type(base) is list and equal(value[: len(base)], base)


def _conflict(path: str) -> WorkflowStateError:
    summary = f'two branches wrote "{path}"'
    return WorkflowStateError(summary, reason="parallel_write_conflict", path=path)
