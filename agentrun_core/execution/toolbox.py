"""The tools that one agent or executor step may call, checked again at each call."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping
from typing import Any

from agentrun_core.document import nodes as n
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.values import JsonObject, NotJsonError, clone, import_value
from agentrun_core.errors import (
    EffectFailure,
    EffectOutcomeUnknownError,
    JournalError,
    LimitExceededError,
    ToolRefusedError,
    WorkflowError,
    WorkflowOutputInvalidError,
)
from agentrun_core.execution.context import RunContext, Strand
from agentrun_core.execution.dispatch import Dispatch, Flight
from agentrun_core.execution.observers import Visit
from agentrun_core.host.grants import Grant, write_grants
from agentrun_core.host.tools import GrantedTool, Tool
from agentrun_core.host.workspace import resolve_inside


def tool_arguments(
    context: RunContext, node: n.Node, tool: Tool, arguments: JsonObject
) -> tuple[tuple[Any, ...], JsonObject]:
    """The tool's own copy of its arguments, with each path checked and resolved."""
    try:
        copy = tool.complete(context.copies.of(arguments))
    except TypeError as error:
        failure = EffectFailure(f"the arguments do not fit the tool: {error}", changed=False)
        failure.item_failure = False  # every other item would fail in the same way
        raise failure from None

    def resolved(path: object) -> str:
        if tool.effect == "read":
            return str(resolve_inside(context.workspace.folder, path))
        return str(context.workspace.writable(path, write_grants(node, context.host)))

    for name in tool.paths or ():
        if (paths := copy.get(name)) is not None:
            copy[name] = list(map(resolved, paths)) if isinstance(paths, list) else resolved(paths)
    return (), tool.conversion.arguments(copy)


class Toolbox(Mapping[str, GrantedTool]):
    def __init__(self, strand: Strand, visit: Visit, grant: Grant) -> None:
        self._strand = strand
        self._visit = visit
        self._by_agent = visit.kind not in ("call", "attempt")
        self._tools = grant.tools
        self._effects = 0
        self.writes = 0
        """The writes that may have happened."""
        self._calls: list[JsonObject] = []
        self._loop = asyncio.get_running_loop()
        self.fatal: BaseException | None = None
        """Ends the step even if the model, or its adapter, carries on."""
        if grant.dropped:
            visit.facts["tools_dropped"] = list(grant.dropped)
            visit.emit("tools.dropped", tools=grant.dropped)

    def __getitem__(self, name: str) -> GrantedTool:
        return GrantedTool(name, self._granted(name), self._dispatch)

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def __iter__(self) -> Iterator[str]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    @property
    def calls(self) -> list[JsonObject]:
        """With `Host.record_calls`: each call so far, in the order that they were made."""
        return [call.copy() for call in self._calls]  # one that is left running ends later

    def revoke_writes(self) -> None:
        self._tools = {name: tool for name, tool in self._tools.items() if tool.effect == "read"}

    def revoke_all(self) -> None:
        self._tools = {}

    def _granted(self, name: str) -> Tool:
        if name not in self._tools:
            hint = did_you_mean(name, self._tools)
            error = ToolRefusedError(f'this step has no tool "{name}"{hint}')
            raise self._refused(self._note(name), error)
        return self._tools[name]

    def _refused(self, record: JsonObject, error: ToolRefusedError) -> ToolRefusedError:
        facts = self._visit.facts
        facts["tools_refused"] = facts.get("tools_refused", 0) + 1
        self._visit.emit("tool.refused", tool=record["tool"], code=error.code)
        record.update(status="refused", code=error.code)
        return error

    def _note(self, name: str) -> JsonObject:
        record = {"tool": name, "status": "unfinished"}
        if self._strand.context.host.record_calls:
            self._calls.append(record)
        return record

    async def _dispatch(self, name: str, given: Mapping[str, Any]) -> Any:
        if asyncio.get_running_loop() is not self._loop:  # a sync agent, with a loop of its own
            sent = asyncio.run_coroutine_threadsafe(self._dispatch(name, given), self._loop)
            return await asyncio.wrap_future(sent)
        if self.fatal:
            raise self.fatal
        tool, context = self._granted(name), self._strand.context
        try:
            arguments = import_value(given)
        except NotJsonError as error:
            raise EffectFailure(f"the arguments: {error}", changed=False) from None
        record = self._note(name)
        record["args"] = arguments
        try:
            prepared = tool_arguments(context, self._visit.place.node, tool, arguments)
        except ToolRefusedError as error:
            raise self._refused(record, error) from None
        except EffectFailure as error:
            record.update(status="failed", code=error.code)
            raise
        call = self._call(name, tool, arguments, prepared)
        self.writes += tool.effect == "write"
        try:
            result = await self._send(call, tool, record)
        except WorkflowError as error:
            error.execution_path = None  # or, passed on by the host, it would count as the host's
            raise
        record.update(status="ok", result=result)
        return clone(result)

    async def _send(self, call: Dispatch, tool: Tool, record: JsonObject) -> Any:
        name, seconds = call.tool, self._strand.context.limits.tool_seconds
        with self._visit.part("tool", tool=name, effect=tool.effect) as visit:
            try:
                result = await Flight(self._strand, visit, call, 1).fly(seconds)
            except WorkflowError as error:
                record.update(status="failed", code=error.code)
                if isinstance(error, EffectFailure) and not error.changed:
                    self.writes -= tool.effect == "write"
                else:
                    self.fatal = self.fatal or self._fatal(name, tool, error)
                raise self.fatal or error  # noqa: B904 (a fatal error has its cause)
            visit.carry(call.request, result)
        return result

    def _call(self, name: str, tool: Tool, arguments: JsonObject, prepared: Any) -> Dispatch:
        context = self._strand.context
        self._effects += tool.effect != "read"
        # A restarted model may choose another call at this position, which needs another key.
        key_parts = (str(self._effects), name, context.fingerprints.of(arguments))
        return Dispatch(
            *(name, tool.effect, tool.fn, lambda: prepared, arguments, None),
            id=f"{self._visit.path}#{self._effects}" if self._by_agent else None,
            key_parts=key_parts,
            by_agent=self._by_agent,
            conversion=tool.conversion,
        )

    def _fatal(self, name: str, tool: Tool, error: WorkflowError) -> WorkflowError | None:
        """A model that is told that a write failed would send it again."""
        if isinstance(error, EffectOutcomeUnknownError | JournalError | LimitExceededError):
            return error
        if tool.effect != "write":
            return None
        if isinstance(error, WorkflowOutputInvalidError):
            return error
        advice = self._strand.context.advice(self._visit.path, by_agent=self._by_agent)
        unknown = EffectOutcomeUnknownError(
            f"the write {name} failed, and may have happened{advice}", detail=str(error)
        )
        unknown.__cause__ = error
        return unknown
