"""Source to a workflow: parse, check, lower."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentrun_core.admission.workflow import Bindings, Workflow
from agentrun_core.document.files import FilePath, display_name, read_text
from agentrun_core.errors import WorkflowInvalidError
from agentrun_flowlang.bounds import MAX_CHARACTERS
from agentrun_flowlang.checking import Checker
from agentrun_flowlang.diagnostics import Source
from agentrun_flowlang.lowering import Lowering
from agentrun_flowlang.parsing import parse
from agentrun_flowlang.schemas import DocumentTooLargeError


def load_flow(path: FilePath) -> Workflow:
    """Compiles a `.flow` file. The path `-` is standard input."""
    return compile_flow(read_text(path), display_name(path))


def compile_flow(text: str, name: str = "<flow>") -> Workflow:
    """Compiles source text, or raises `FlowCompileError`. Errors call the source `name`."""
    source = Source(text[: 2 * MAX_CHARACTERS + 2], name)  # a line's end can be two characters
    if len(source.text) > MAX_CHARACTERS:
        message = f"the source is longer than the limit of {MAX_CHARACTERS:,} characters"
        raise source.fatal(MAX_CHARACTERS, message, "pass long text in as input")
    file = parse(source)
    checked = Checker(file, source)
    if source.faults:
        raise source.error()
    try:
        return _workflow_of(Lowering(file, checked), source)
    except (DocumentTooLargeError, WorkflowInvalidError) as error:
        why = error.issues[0].message if isinstance(error, WorkflowInvalidError) else error
        message = f"the compiled document is past a limit: {why}"
        raise source.fatal(file.name.at, message, "split the workflow") from None


def _workflow_of(lowered: Lowering, source: Source) -> Workflow:
    sources = {
        pointer: "{}:{}:{}".format(source.name, *source.locate(at))
        for pointer, at in _located(lowered.document["root"], "/root", lowered.positions)
    }
    return Workflow(lowered.document, Bindings(sources=sources))


def _located(value: Any, pointer: str, positions: dict[int, int]) -> Iterator[tuple[str, int]]:
    """The JSON Pointer and the source offset of every node."""
    if id(value) in positions:
        yield pointer, positions[id(value)]
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(member, dict | list) and key != "schemas":
            yield from _located(member, f"{pointer}/{key}", positions)
