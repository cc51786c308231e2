"""A document's control flow, as a Mermaid flowchart."""

from __future__ import annotations

import re
from collections.abc import Collection

from agentrun_core.document import nodes as n
from agentrun_core.document.json_text import ordered_keys
from agentrun_core.document.tree import Place, asker_of, root_of

_LONGEST_TEXT = 80
_SYNTAX = re.compile(
    r"[^\w -]"
    r"|(?<![^\W_])[_-]|[_-](?![^\W_])"  # Markdown reads these anywhere but inside a word
    r"|(?<=direction) |^ "  # Mermaid takes `direction TB` as a statement even between quotes
)
_UNREACHED_STYLE = "fill:#f4f4f4,stroke:#bbb,color:#999,stroke-dasharray:4"

_Exit = tuple[str, str]
"""A box that control leaves from, and the text on its arrow."""


def mermaid(document: n.Document, reached: Collection[str] | None = None) -> str:
    """The chart's source. With `reached`, nodes whose pointers are not in it are greyed out."""
    chart = _Chart()
    chart.draw(root_of(document))
    lines = ["flowchart TD", *chart.boxes, *chart.arrows]
    if reached is not None and (grey := [v for k, v in chart.ids.items() if k not in reached]):
        lines += [f"classDef unreached {_UNREACHED_STYLE}", f"class {','.join(grey)} unreached"]
    return "\n  ".join(lines)


def _quoted(text: str, lead: str = "") -> str:
    if len(text) > _LONGEST_TEXT:
        text = text[: _LONGEST_TEXT - 1] + "…"
    plain = "".join(character if character.isprintable() else " " for character in text)
    escaped = _SYNTAX.sub(lambda match: f"#{ord(match[0])};", plain or " ")
    return f'"{lead}{escaped}"'


class _Chart:
    def __init__(self) -> None:
        self.ids: dict[str, str] = {}
        self.boxes: list[str] = []
        self.arrows: list[str] = []

    def draw(self, place: Place) -> tuple[str, list[_Exit]]:
        """Gives the box at which control enters this node, and those from which it leaves."""
        node = place.node
        if isinstance(node, n.Chain):
            first, *rest = place.children()
            entry, exits = self.draw(first)
            for step in rest:
                exits = self._follow(exits, step)
            return entry, exits
        box = self.ids[place.pointer] = f"n{len(self.ids)}"
        title = _quoted(place.label, f"{node.node}: ")
        if isinstance(node, n.Map | n.Child):
            self.boxes.append(f"subgraph {box} [{title}]")
            ends = self.draw(next(place.children()))
            self.boxes.append("end")
            return ends
        self.boxes.append(box + _shape(node).replace("_", title))
        if isinstance(node, n.Loop):
            entry, exits = self.draw(next(place.children()))
            self._link(exits, box)
            self._link([(box, f"up to {node.max_iters} times")], entry, "-.->")
            return entry, [(box, "")]
        if isinstance(node, n.Parallel):
            return box, self._fork(place, box, [""] * len(node.branches))
        if isinstance(node, n.ValueRoute | n.JudgedRoute):
            return box, self._fork(place, box, list(ordered_keys(node.branches)))
        return box, [(box, "")]

    def _fork(self, place: Place, box: str, texts: list[str]) -> list[_Exit]:
        branches = zip(texts, place.children(), strict=True)
        return [end for text, branch in branches for end in self._follow([(box, text)], branch)]

    def _follow(self, exits: list[_Exit], place: Place) -> list[_Exit]:
        entry, onward = self.draw(place)
        self._link(exits, entry)
        return onward

    def _link(self, exits: list[_Exit], target: str, arrow: str = "-->") -> None:
        for source, text in exits:
            caption = f"|{_quoted(text)}|" if text else ""
            self.arrows.append(f"{source} {arrow}{caption} {target}")


def _shape(node: n.Node) -> str:
    if isinstance(node, n.Escalate | n.Loop | n.ValueRoute | n.JudgedRoute | n.Parallel):
        return "{{_}}"
    if isinstance(node, n.Call):
        return "[[_]]"
    return "([_])" if isinstance(node, n.Generative) or asker_of(node) else "[_]"
