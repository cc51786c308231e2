"""What a document is made of and what it needs, without running anything."""

from __future__ import annotations

from agentrun_core.document import nodes as n
from agentrun_core.document.json_text import pin_of
from agentrun_core.document.parsing import parse_document
from agentrun_core.document.tree import (
    Place,
    alias_of,
    needs_judge,
    result_key,
    root_of,
    sop_sections,
)
from agentrun_core.document.values import JsonObject
from agentrun_core.errors import WorkflowInvalidError


def well_formed(value: object) -> tuple[n.Document, JsonObject]:
    """The document and its JSON, provided that its structure is sound."""
    parsed = parse_document(value)
    if parsed.document is None or parsed.issues:
        raise WorkflowInvalidError(parsed.name, parsed.issues)
    return parsed.document, parsed.json


def inspect_document(value: object) -> JsonObject:
    """The document's pin, its nodes in pre-order and its needs. Only its structure is checked."""
    document, plain = well_formed(value)
    places = list(root_of(document).walk())
    return _known(
        name=document.name,
        version=2,
        sha256=pin_of(plain),
        checked="structure-only",
        inputSchema=document.input.schema_id if document.input else None,
        outputSchema=document.output.schema_id,
        outputPath=document.output.path or None,
        nodes=[_entry(place) for place in places],
        requires=_needs([place.node for place in places]),
    )


def _known(**fields: object) -> JsonObject:
    return {key: value for key, value in fields.items() if value is not None}


def _entry(place: Place) -> JsonObject:
    node = place.node
    return _known(
        path=place.pointer,
        parent=place.parent.pointer if place.parent else None,
        kind=node.node,
        label=place.label,
        workflow=place.document.name,
        relation=place.relation,
        writes=None if node.node == "artifact" else result_key(node),
        outputSchema=None if isinstance(node, n.Sift) else vars(node).get("out"),
        resultPath=(node.result_path or alias_of(node.body)) if isinstance(node, n.Map) else None,
        childWorkflow=node.workflow.name if isinstance(node, n.Child) else None,
    )


def _needs(nodes: list[n.Node]) -> JsonObject:
    adapters: set[str] = set()
    tools: set[str] = set()
    for node in nodes:
        if isinstance(node, n.Generative):
            adapters.add("runNode")
            tools.update(node.tools or ())
        if needs_judge(node):
            adapters.add("runJudge")
        if isinstance(node, n.Call):
            adapters.add("runEffect")
        if isinstance(node, n.ToolCall):
            tools.add(node.tool)
    return {
        "adapters": sorted(adapters),
        "tools": sorted(tools),
        "sopSections": sorted({name for node in nodes for name in sop_sections(node)}),
        "executableCode": any(isinstance(v, n.Code | n.ExecutorCall | n.ShellCall) for v in nodes),
    }
