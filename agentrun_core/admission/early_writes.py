"""Finds calls that may write before a gate that does not depend on them.

Only a host knows what a tool does, so this goes by the flow of data and by the tool's name.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from agentrun_core.document import nodes as n
from agentrun_core.document.fields import Model
from agentrun_core.document.templates import strings_in
from agentrun_core.document.tree import Place, asker_of, root_of
from agentrun_core.errors import Issue

_MOST_FOLLOWED = 50  # keeps a document with thousands of calls linear
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WORD = re.compile(r"\w+")
_READS = frozenset({"fetch", "find", "get", "list", "load", "lookup", "query", "read", "search"})
_WRITES = frozenset(
    {"charge", "create", "delete", "deploy", "notify", "pay", "post", "publish", "refund"}
    | {"save", "send", "submit", "update", "upload", "write"}
)
_READING_FIELDS = (
    *("args", "code", "describe", "env", "input", "items_path", "of", "pages", "path", "key"),
    *("requires", "state", "until", "value_path", "verify", "when"),
)

_Unread = dict[str, tuple[str, Place]]
"""By its pointer, each call whose result nothing has read yet, with the key that holds it."""


def writes_before_gates(document: n.Document) -> Iterator[Issue]:
    found: dict[str, Issue] = {}
    _follow(root_of(document), {}, found)
    yield from found.values()


def _follow(place: Place, unread: _Unread, found: dict[str, Issue]) -> _Unread:
    node = place.node
    if isinstance(node, n.Chain):
        for step in place.children():
            unread = _follow(step, unread, found)
        return unread
    if isinstance(node, n.Loop):
        return _still_unread(node, _follow(next(place.children()), unread, found))
    unread = _still_unread(node, unread)
    if isinstance(node, n.Escalate):
        for pointer, (_, call) in unread.items():
            message = (
                f'"{call.label}" runs before the gate "{place.label}", which does not use its '
                "result; if it writes, move it after the gate"
            )
            found.setdefault(pointer, Issue(pointer, "WRITE_BEFORE_GATE", message))
        return {}
    if isinstance(node, n.Call) and not _verbs(node) & _READS:
        return dict(list(unread.items())[-_MOST_FOLLOWED:]) | {place.pointer: (node.as_, place)}
    endings = [_follow(inner, unread, found) for inner in place.children()] or [unread]
    after = {pointer: entry for ending in endings for pointer, entry in ending.items()}
    if isinstance(node, n.Map | n.Child):
        after |= {at: (node.as_, call) for at, (_, call) in after.items() if at not in unread}
    return after


def _verbs(node: n.Node) -> set[str]:
    name = node.tool if isinstance(node, n.ToolCall) else ""
    return {part.lower() for part in _NAME_PART.findall(name)}


def _still_unread(node: n.Node, unread: _Unread) -> _Unread:
    text = "\n".join(_texts(node))
    words = set(_WORD.findall(text))
    asker = node if isinstance(node, n.Generative) else asker_of(node)
    sees_all = asker is not None and asker.state is None and not isinstance(asker, n.Sift)
    return {
        pointer: (key, call)
        for pointer, (key, call) in unread.items()
        if not (key in words if _WORD.fullmatch(key) else key in text)
        and (not sees_all or _verbs(call.node) & _WRITES)
    }


def _texts(part: Model) -> Iterator[str]:
    for value in map(vars(part).get, _READING_FIELDS):
        yield from _texts(value) if isinstance(value, Model) else strings_in(value)
