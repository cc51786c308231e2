"""Warnings: things that are valid, and probably not what the author meant."""

from __future__ import annotations

from collections.abc import Iterator

from agentrun_core.document import nodes as n
from agentrun_core.document.tree import alias_of, root_of
from agentrun_core.errors import Issue


def advice_on(document: n.Document) -> Iterator[Issue]:
    for place in root_of(document).walk():
        node = place.node
        if isinstance(node, n.Map) and node.result_path is None and alias_of(node.body) is None:
            message = "each result is the item's whole state; set resultPath to keep one value"
            yield Issue(place.pointer, "MAP_KEEPS_STATE", message)
