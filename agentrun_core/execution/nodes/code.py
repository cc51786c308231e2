"""The `code` node."""

from __future__ import annotations

from agentrun_core.document import nodes as n
from agentrun_core.document.values import ABSENT, JsonObject, NotJsonError, equal, import_value
from agentrun_core.errors import WorkflowCodeError, WorkflowStateError
from agentrun_core.execution.context import Strand
from agentrun_core.execution.hooks import reserved_key
from agentrun_core.execution.nodes.base import Compiler, Plan
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.replay import once
from agentrun_core.host.requests import CodeRequest
from agentrun_core.sandbox.code import Transform


class CodePlan(Plan[n.Code]):
    is_step = True

    def compile(self, compiler: Compiler) -> None:
        node = self.node
        self._transform = Transform(node.code, node.as_ or self.label, merge=node.as_ is None)

    async def work(self, strand: Strand, visit: Visit) -> None:
        result = await once(strand, visit, {}, lambda: self._evaluate(strand, visit), in_place=True)
        state = strand.state
        for key in result.get("removed", ()):
            state.pop(key, None)
        state.update(result["patch"])
        if strand.context.listeners:
            visit.emit("code.patch", **result["patch"])

    async def _evaluate(self, strand: Strand, visit: Visit) -> JsonObject:
        """Gives the `patch`, and the keys that were `removed` or became undefined."""
        context, transform = strand.context, self._transform
        sop = context.host.sop
        if run_code := context.host.run_code:
            request = CodeRequest(
                label=visit.label,
                execution_path=visit.path,
                item=visit.item,
                code=self.node.code,
                sop=sop,
                _state=strand.state.copy(),
            )
            returned = await strand.call(visit, run_code, request)
            merges = transform.merge and isinstance(returned, dict)
            patch = returned if merges else {transform.key: returned}
            removed: list[str] = []
        else:
            patch, removed = await context.sandbox.run(transform, strand.state, sop)
        if "$host" in patch or "$host" in removed:
            raise reserved_key()
        try:
            patch = import_value(patch)
        except NotJsonError as error:
            raise WorkflowCodeError("the result cannot be kept", detail=f"it {error}") from None
        if context.host.record_calls:
            _keep_recorded_calls(strand.state, patch, removed)
        return {"patch": patch, "removed": removed} if removed else {"patch": patch}


def _keep_recorded_calls(state: JsonObject, patch: JsonObject, removed: list[str]) -> None:
    """Code that merged a model's submission into state could otherwise forge the record."""
    for key in (*patch, *removed):
        if key.endswith("$calls") and not equal(patch.get(key, ABSENT), state.get(key, ABSENT)):
            summary = "only the host may write recorded tool calls"
            raise WorkflowStateError(summary, reason="reserved_state_key", path=key)
