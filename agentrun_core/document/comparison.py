"""What changed between two documents, node by node."""

from __future__ import annotations

from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from agentrun_core.document import nodes as n
from agentrun_core.document.differences import Difference, differences
from agentrun_core.document.inspection import well_formed
from agentrun_core.document.json_text import pin_of
from agentrun_core.document.tree import Place, root_of
from agentrun_core.document.values import ABSENT, JsonObject

DEFAULT_TOOLS = "(the host's default tools)"


class NodeChange(NamedTuple):
    change: Literal["added", "removed", "moved", "changed"]
    label: str
    place: Place
    fields: tuple[Difference, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    pins: tuple[str, str]
    document: list[Difference]
    """Outside the nodes: the name, the schemas, the input and the output."""
    nodes: list[NodeChange]
    tools_added: list[str]
    tools_removed: list[str]
    code_added: list[str]
    """The labels of the nodes whose JavaScript or shell command is new or different."""

    def to_json(self) -> JsonObject:
        nodes = [
            {"change": change, "label": label, "kind": place.node.node, "path": place.pointer}
            | {"fields": list(map(_field, fields))}
            for change, label, place, fields in self.nodes
        ]
        return {
            "same": self.pins[0] == self.pins[1],
            "pins": list(self.pins),
            "document": list(map(_field, self.document)),
            "nodes": nodes,
            "tools_added": self.tools_added,
            "tools_removed": self.tools_removed,
            "code_added": self.code_added,
        }


def _field(difference: Difference) -> JsonObject:
    sides = {"before": difference.before, "after": difference.after}
    return {"field": difference.where, **{k: v for k, v in sides.items() if v is not ABSENT}}


class _Entry(NamedTuple):
    place: Place
    label: str
    own: JsonObject
    """The node's JSON, without the nodes inside it."""
    home: tuple[str, ...]
    """The containers and branches that lead to it, chains aside."""


_Entries = dict[tuple[str, int], _Entry]
"""By label, and by occurrence among the nodes that share it."""


def compare(before: object, after: object) -> Comparison:
    """Nodes are paired by label, so one that is renamed counts as removed and added."""
    (first, first_json), (second, second_json) = well_formed(before), well_formed(after)
    old, new = _entries(first, first_json), _entries(second, second_json)
    return Comparison(
        pins=(pin_of(first_json), pin_of(second_json)),
        document=list(differences(_without(first_json, "root"), _without(second_json, "root"))),
        nodes=list(_changes(old, new)),
        tools_added=sorted(_tools(new) - _tools(old)),
        tools_removed=sorted(_tools(old) - _tools(new)),
        code_added=[
            entry.label
            for key, entry in new.items()
            if _code(entry) and not (key in old and _code(old[key]) == _code(entry))
        ],
    )


def _entries(document: n.Document, written: JsonObject) -> _Entries:
    entries: _Entries = {}
    seen: Counter[str] = Counter()

    def add(place: Place, prefix: str, home: tuple[str, ...]) -> None:
        node, label = place.node, prefix + place.label
        is_chain = isinstance(node, n.Chain)
        if not is_chain or node.metadata is not None:
            own = _own(node, place.json_in(written))
            entries[label, seen[label]] = _Entry(place, label, own, home)
            seen[label] += 1
        for inner in place.children():
            branch = inner.relation if node.node == "route" else ""
            inside = home if is_chain else (*home, label, branch)
            add(inner, f"{label}/" if isinstance(node, n.Child) else prefix, inside)

    add(root_of(document), "", ())
    return entries


def _own(node: n.Node, written: JsonObject) -> JsonObject:
    if isinstance(node, n.Child):
        return written | {"workflow": _without(written["workflow"], "root")}
    if isinstance(node, n.ValueRoute | n.JudgedRoute):
        branches = {name: _without(value, "body") for name, value in written["branches"].items()}
        return written | {"branches": branches}
    return _without(written, "steps", "branches", "body")


def _without(value: JsonObject, *keys: str) -> JsonObject:
    return {key: member for key, member in value.items() if key not in keys}


def _changes(old: _Entries, new: _Entries) -> Iterator[NodeChange]:
    for key, entry in old.items():
        if key not in new:
            yield NodeChange("removed", entry.label, entry.place)
    stayed = _stayed(old, new)
    for key, entry in new.items():
        if key not in old:
            yield NodeChange("added", entry.label, entry.place)
            continue
        if key not in stayed:
            yield NodeChange("moved", entry.label, entry.place)
        if fields := tuple(differences(old[key].own, entry.own)):
            yield NodeChange("changed", entry.label, entry.place, fields)


def _stayed(old: _Entries, new: _Entries) -> set[tuple[str, int]]:
    """In each container, the longest run of nodes that kept their order."""
    keys = list(old)
    positions = {key: index for index, key in enumerate(keys)}
    tails: dict[tuple[str, ...], list[int]] = {}
    previous: dict[int, int | None] = {}
    for key, entry in new.items():
        if key in old and old[key].home == entry.home:
            run, position = tails.setdefault(entry.home, []), positions[key]
            length = bisect(run, position)
            previous[position] = run[length - 1] if length else None
            run[length : length + 1] = [position]
    stayed = set()
    for run in tails.values():
        link: int | None = run[-1]
        while link is not None:
            stayed.add(keys[link])
            link = previous[link]
    return stayed


def _tools(entries: _Entries) -> set[str]:
    tools = set()
    for entry in entries.values():
        if isinstance(node := entry.place.node, n.ToolCall):
            tools.add(node.tool)
        elif isinstance(node, n.Generative | n.ExecutorCall):
            tools.update(entry.own.get("tools", [DEFAULT_TOOLS]))
    return tools


def _code(entry: _Entry) -> tuple[type, str] | None:
    source = entry.own.get("code") or entry.own.get("command")
    return (type(entry.place.node), source) if source else None
