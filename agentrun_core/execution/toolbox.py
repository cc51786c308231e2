"""The tools that one agent or executor step may call, checked again at each call."""

from __future__ import annotations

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


def tool_arguments(
    context: RunContext, node: n.Node, tool: Tool, arguments: JsonObject
) -> tuple[tuple[Any, ...], JsonObject]:
    """The tool's own copy of its arguments, with each path that it writes checked and resolved."""
    copy = clone(arguments)
    for name in tool.paths or ():
        allowed = write_grants(node, context.host)
        if isinstance(paths := copy.get(name), list):
            copy[name] = [str(context.workspace.writable(p, allowed)) for p in paths]
        elif name in copy:
            copy[name] = str(context.workspace.writable(paths, allowed))
    return (), copy


class Toolbox(Mapping[str, GrantedTool]):
    def __init__(self, strand: Strand, visit: Visit, grant: Grant) -> None:
        self._strand = strand
        self._visit = visit
        self._by_agent = visit.kind not in ("call", "attempt")
        self._tools = grant.tools
        self._effects = 0
        self.writes = 0
        """The writes that may have happened."""
        self.calls: list[JsonObject] = []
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

    def revoke_writes(self) -> None:
        self._tools = {name: tool for name, tool in self._tools.items() if tool.effect == "read"}

    def revoke_all(self) -> None:
        self._tools = {}

    def _granted(self, name: str) -> Tool:
        if name not in self._tools:
            hint = did_you_mean(name, self._tools)
            raise self._refused(name, ToolRefusedError(f'this step has no tool "{name}"{hint}'))
        return self._tools[name]

    def _refused(self, name: str, error: ToolRefusedError) -> ToolRefusedError:
        facts = self._visit.facts
        facts["tools_refused"] = facts.get("tools_refused", 0) + 1
        self._visit.emit("tool.refused", tool=name, code=error.code)
        self._note(name, status="refused", code=error.code)
        return error

    def _note(self, name: str, **fields: Any) -> None:
        if self._strand.context.host.record_calls:
            self.calls.append({"tool": name, **fields})

    async def _dispatch(self, name: str, given: Mapping[str, Any]) -> Any:
        if self.fatal:
            raise self.fatal
        tool, context = self._granted(name), self._strand.context
        try:
            arguments = import_value(given)
            prepared = tool_arguments(context, self._visit.place.node, tool, arguments)
        except NotJsonError as error:
            raise EffectFailure(f"the arguments: {error}", changed=False) from None
        except ToolRefusedError as error:
            raise self._refused(name, error) from None
        call = self._call(name, tool, arguments, prepared)
        self.writes += tool.effect == "write"
        with self._visit.part("tool", tool=name, effect=tool.effect) as visit:
            try:
                result = await Flight(self._strand, visit, call, 1).fly(context.limits.tool_seconds)
            except WorkflowError as error:
                self._note(name, args=arguments, status="failed", code=error.code)
                if isinstance(error, EffectFailure) and not error.changed:
                    self.writes -= tool.effect == "write"
                else:
                    self.fatal = self.fatal or self._fatal(name, tool, error)
                raise self.fatal or error  # noqa: B904 (a fatal error has its cause)
            visit.carry(arguments, result)
        self._note(name, args=arguments, status="ok", result=result)
        return clone(result)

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
