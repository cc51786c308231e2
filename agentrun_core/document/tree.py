"""Walking a document, and what each node writes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

from agentrun_core.document import nodes as n
from agentrun_core.document.json_text import ordered_keys
from agentrun_core.document.predicates import Ask, Predicate
from agentrun_core.document.values import JsonObject, escape_pointer, value_at

# Route branch names are matched too, so that one named "items" is not taken for a map.
_POSITION = re.compile(r"/branches/[^/]*|/(?:items|iterations)/(\d+)")


@dataclass(frozen=True, slots=True)
class Place:
    """A node, and where it stands."""

    node: n.Node
    pointer: str
    document: n.Document
    """The document that owns the node: a child, for a node inside one."""
    parent: Place | None = None
    relation: str = "root"

    @property
    def label(self) -> str:
        return label_of(self.node)

    def json_in(self, root: JsonObject) -> JsonObject:
        """The node as it is written in the outermost document's JSON."""
        return cast(JsonObject, value_at(root, self.pointer))

    def children(self) -> Iterator[Place]:
        owner = self.node.workflow if isinstance(self.node, n.Child) else self.document
        for suffix, relation, child in _children(self.node):
            yield Place(child, self.pointer + suffix, owner, self, relation)

    def walk(self, *, into_children: bool = True) -> Iterator[Place]:
        """This node and every node below it, in pre-order."""
        stack = [self]
        while stack:
            place = stack.pop()
            yield place
            if into_children or not isinstance(place.node, n.Child):
                stack.extend(reversed(list(place.children())))


def root_of(document: n.Document, pointer: str = "") -> Place:
    return Place(document.root, f"{pointer}/root", document)


def _children(node: n.Node) -> Iterator[tuple[str, str, n.Node]]:
    if isinstance(node, n.Chain):
        for index, step in enumerate(node.steps):
            yield f"/steps/{index}", f"step {index + 1}", step
    elif isinstance(node, n.Parallel):
        for index, branch in enumerate(node.branches):
            yield f"/branches/{index}", f"parallel {index + 1}", branch
    elif isinstance(node, n.Map):
        yield "/body", f"each {node.items_path}", node.body
    elif isinstance(node, n.Loop):
        yield "/body", f"up to {node.max_iters} iterations", node.body
    elif isinstance(node, n.ValueRoute | n.JudgedRoute):
        for name in ordered_keys(node.branches):
            yield branch_suffix(name), f"route {name}", node.branches[name].body
    elif isinstance(node, n.Child):
        yield "/workflow/root", f"workflow {node.workflow.name}", node.workflow.root


def branch_suffix(name: str) -> str:
    return f"/branches/{escape_pointer(name)}/body"


def position_of(path: str) -> str:
    """The map items and loop passes on an execution path: ` [2.0]`."""
    indexes = [index for index in _POSITION.findall(path) if index]
    return f" [{'.'.join(indexes)}]" if indexes else ""


def label_of(node: n.Node) -> str:
    return "chain" if isinstance(node, n.Chain) else node.label


def alias_of(node: n.Node) -> str | None:
    """The node's `as`."""
    alias: str | None = vars(node).get("as_")
    return alias


def result_key(node: n.Node) -> str | None:
    """The key at which a node is declared to put its result."""
    if isinstance(node, n.Submitting):
        return node.as_ or node.label
    if isinstance(node, n.Generative):
        return "report_markdown"
    return "artifact" if isinstance(node, n.FileArtifact) else alias_of(node)


def declared_writes(node: n.Node) -> list[str]:
    """The keys that a node itself declares, sidecars aside."""
    keys = [result_key(node), node.failed_as if isinstance(node, n.Map) else None]
    return [key for key in keys if key is not None]


def gate_of(node: n.Node) -> Predicate | None:
    """The predicate that a loop or an escalate tests."""
    if isinstance(node, n.Loop):
        return node.until
    return node.when if isinstance(node, n.Escalate) else None


def asker_of(node: n.Node) -> n.Judge | n.Pick | n.Sift | n.JudgedRoute | Ask | None:
    """The part of a node that carries its provider fields."""
    if isinstance(node, n.Judge | n.Pick | n.Sift | n.JudgedRoute):
        return node
    gate = gate_of(node)
    return gate if isinstance(gate, Ask) else None


def needs_judge(node: n.Node) -> bool:
    verified = isinstance(node, n.Submitting) and node.verify is not None
    return verified or asker_of(node) is not None


def sop_sections(node: n.Node) -> list[str]:
    if not isinstance(node, n.Generative) or not node.sop_section:
        return []
    return [node.sop_section] if isinstance(node.sop_section, str) else node.sop_section


def host_request(node: n.Node, name: str) -> Any:
    """What `metadata.flow` asks of the host under this name, or None."""
    requests = (node.metadata or {}).get("flow")
    return requests.get(name) if isinstance(requests, dict) else None
