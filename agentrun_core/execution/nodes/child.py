"""The `workflow` node, and the output that every document ends with."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any

from agentrun_core.document import nodes as n
from agentrun_core.document.paths import StatePath
from agentrun_core.document.schemas import Catalog
from agentrun_core.document.templates import compile_strict
from agentrun_core.document.values import ABSENT, JsonObject
from agentrun_core.errors import WorkflowOutputInvalidError
from agentrun_core.execution.context import Strand
from agentrun_core.execution.engine import Engine
from agentrun_core.execution.nodes.base import Compiler, Plan
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.replay import once
from agentrun_core.execution.signals import Escalated


class Output:
    """Selects a document's output from its final state, and checks it."""

    def __init__(self, document: n.Document, catalog: Catalog) -> None:
        self._name = document.name
        self._path = StatePath(document.output.path) if document.output.path else None
        self._schema = catalog[document.output.schema_id]

    def of(self, state: JsonObject) -> Any:
        if self._path:
            output = self._path.read(state)
        else:
            output = {key: value for key, value in state.items() if key != "$host"}
        if problems := self._schema.problems(output):
            summary = f'the output of workflow "{self._name}" does not fit its schema'
            error = WorkflowOutputInvalidError(summary, problems)
            error.stage = "output"
            raise error
        return output


class ChildPlan(Plan[n.Child]):
    is_step = True

    def compile(self, compiler: Compiler) -> None:
        child = self.node.workflow
        assert child.input is not None
        catalog = Catalog(child.schemas)
        (self._root,) = Compiler(catalog, compiler.build).children(self.place)
        self._input = compile_strict(self.node.input)
        self._input_schema = catalog[child.input.schema_id]
        self._output = Output(child, catalog)
        self._out = compiler.catalog[self.node.out]

    async def work(self, strand: Strand, visit: Visit) -> None:
        name = visit.facts["workflow"] = self.node.workflow.name
        given = self._input(strand.state)
        if problems := self._input_schema.problems(given):
            raise WorkflowOutputInvalidError(f'the input for "{name}" does not fit', problems)

        async def run_child(engine: Engine) -> JsonObject:
            prefix = f"{visit.label}/"
            line = Strand(strand.context, given.copy(), engine, prefix, strand.item, strand.fan)
            await self._root.run(line, f"{visit.path}/workflow/root", visit)
            output = self._output.of(line.state)
            return {} if output is ABSENT else {"output": output}

        def start() -> Awaitable[JsonObject]:
            return strand.engine.child(visit, given, run_child)

        try:
            result = await once(strand, visit, given, start, in_place=True)
        except Escalated as stop:
            raise stop.seen_from(strand.state) from None
        output = result.get("output", ABSENT)
        if problems := self._out.problems(output):
            raise WorkflowOutputInvalidError(f'the output of "{name}" does not fit `out`', problems)
        if output is ABSENT:
            strand.state.pop(self.node.as_, None)
        else:
            strand.state[self.node.as_] = output
