"""The `code` node."""

from __future__ import annotations

from agentrun_core.document import nodes as n
from agentrun_core.document.values import JsonObject, NotJsonError, import_value
from agentrun_core.errors import WorkflowCodeError
from agentrun_core.execution.context import Strand
from agentrun_core.execution.hooks import reserved_key
from agentrun_core.execution.nodes.base import Compiler, Plan
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.replay import once
from agentrun_core.host.requests import CodeRequest


class CodePlan(Plan[n.Code]):
    is_step = True

    def compile(self, compiler: Compiler) -> None:
        self._key = self.node.as_ or self.label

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
        context, merge = strand.context, self.node.as_ is None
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
            patch = returned if merge and isinstance(returned, dict) else {self._key: returned}
            removed = []
        else:
            changes = await context.sandbox.run(
                self.node.code, strand.state, key=self._key, merge=merge, sop=sop
            )
            patch = {key: value[0] for key, value in changes.items() if value}
            removed = [key for key, value in changes.items() if not value]
        if "$host" in patch or "$host" in removed:
            raise reserved_key()
        try:
            patch = import_value(patch)
        except NotJsonError as error:
            raise WorkflowCodeError("the result cannot be kept", detail=f"it {error}") from None
        return {"patch": patch, "removed": removed} if removed else {"patch": patch}
