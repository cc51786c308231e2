"""The nodes of a document that may be neither valid nor in our vocabulary."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agentrun_compat.vocabulary import OURS, SUBMITTING, Feature
from agentrun_core.document.schemas import Catalog, Schema, SchemaError
from agentrun_core.document.tree import branch_suffix
from agentrun_core.document.values import JsonObject

_PREDICATE_KEYS: dict[str, tuple[str, ...]] = {"loop": ("until",), "escalate": ("when",)}
_CHILD_KEYS = {
    "chain": ("steps",),
    "map": ("body",),
    "loop": ("body",),
    "parallel": ("branches",),
    "route": ("branches",),
}


@dataclass(slots=True)
class Scope:
    """One document: the outermost, or a child."""

    catalog: Catalog
    has_branched: bool = False
    """Whether the walk has entered a route or left a parallel."""
    label_keys: set[str] = field(default_factory=set)
    """The labels that serve as state keys, since their generative nodes have no `as`."""


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    """A node as it was written, and where it stands."""

    node: JsonObject = field(repr=False)
    kind: str
    pointer: str
    order: int
    scope: Scope
    parent: Site | None
    after_branching: bool

    @property
    def label(self) -> str:
        label = self.node.get("label")
        return label if isinstance(label, str) else self.kind

    def ancestors(self) -> Iterator[Site]:
        site = self.parent
        while site:
            yield site
            site = site.parent

    def schema(self, schema_id: object) -> Schema | None:
        try:
            return self.scope.catalog[schema_id] if isinstance(schema_id, str) else None
        except (KeyError, SchemaError):
            return None  # validation reports it

    def predicates(self) -> Iterator[JsonObject]:
        """Each predicate of this node, those under `not` included."""
        for holder, key in _predicate_slots(self.node):
            predicate = holder[key]
            while isinstance(predicate, dict) and isinstance(predicate.get("predicate"), str):
                yield predicate
                predicate = predicate.get("of") if predicate["predicate"] == "not" else None


class Outline:
    """A document's nodes in pre-order, and a copy of it that our own validation can judge.

    The copy has stand-ins for what is foreign to us, since some other host may well accept that.
    """

    def __init__(self, document: Any) -> None:
        self.sites: list[Site] = []
        self._by_copy_pointer: dict[str, Site] = {}
        self.familiar = self._document(document, "", "", None)

    def locate(self, pointer: str) -> tuple[Site | None, str]:
        """For a pointer into the copy: the node that it lies in, and the pointer as written."""
        prefix = pointer
        while prefix and prefix not in self._by_copy_pointer:
            prefix = prefix.rpartition("/")[0]
        site = self._by_copy_pointer.get(prefix)
        return site, (site.pointer + pointer.removeprefix(prefix) if site else pointer)

    def _document(self, document: Any, pointer: str, copied: str, parent: Site | None) -> Any:
        if not isinstance(document, dict) or "root" not in document:
            return document
        scope = Scope(Catalog(members(document, "schemas")))
        root = self._node(document["root"], f"{pointer}/root", f"{copied}/root", scope, parent)
        return {**document, "root": root}

    def _node(self, node: Any, pointer: str, copied: str, scope: Scope, parent: Site | None) -> Any:
        if not isinstance(node, dict) or not isinstance(kind := node.get("node"), str):
            return node
        site = Site(node, kind, pointer, len(self.sites), scope, parent, scope.has_branched)
        self.sites.append(site)
        self._by_copy_pointer[copied] = site
        if is_foreign(node):
            steps = [_stand_in()]
            for holder, key, suffix in _child_slots(node, ("steps", "body", "branches")):
                at = f"{copied}/steps/{len(steps)}"
                steps.append(self._node(holder[key], pointer + suffix, at, scope, site))
            return {"node": "chain", "steps": steps}
        copy = _detached({k: v for k, v in node.items() if not is_foreign_key(kind, k)})
        if kind in SUBMITTING and "as" not in node:
            scope.label_keys.add(site.label)
        scope.has_branched |= kind == "route"
        for holder, key, suffix in _child_slots(copy, _CHILD_KEYS.get(kind, ())):
            holder[key] = self._node(holder[key], pointer + suffix, copied + suffix, scope, site)
        scope.has_branched |= kind == "parallel"
        for holder, key in _predicate_slots(copy):
            holder[key] = _familiar_predicate(holder[key])
        if "workflow" in copy:
            copy["workflow"] = self._document(
                copy["workflow"], f"{pointer}/workflow", f"{copied}/workflow", site
            )
        return copy


def members(holder: JsonObject, key: str) -> JsonObject:
    """The object under a key, or an empty one if something else is there."""
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def is_foreign(node: JsonObject) -> bool:
    """Whether we have no model for a node's kind or transport."""
    via = node.get("via")
    if node["node"] == "call" and isinstance(via, str):
        return Feature("transports", via) not in OURS
    return Feature("node_kinds", node["node"]) not in OURS


def is_foreign_key(kind: str, key: str) -> bool:
    """A key that would read as a nested field is not foreign: validation refuses it."""
    plain = key != "node" and "." not in key and "=" not in key
    return plain and Feature("fields", f"{kind}.{key}") not in OURS


def _stand_in() -> JsonObject:
    """Code may write anything, so no later read is faulted for lack of a producer."""
    return {"node": "code", "label": "(foreign)", "code": "s => s"}


def _familiar_predicate(predicate: Any) -> Any:
    if not isinstance(predicate, dict) or not isinstance(name := predicate.get("predicate"), str):
        return predicate
    if name == "not" and "of" in predicate:
        return {**predicate, "of": _familiar_predicate(predicate["of"])}
    return predicate if Feature("predicates", name) in OURS else {"predicate": "empty", "path": ""}


def _detached(node: JsonObject) -> JsonObject:
    """A copy in which children and predicates can be replaced."""
    copy = dict(node)
    for key in ("steps", "branches", "poll"):
        if isinstance(value := copy.get(key), list):
            copy[key] = list(value)
        elif isinstance(value, dict):
            copy[key] = {k: dict(v) if isinstance(v, dict) else v for k, v in value.items()}
    return copy


def _child_slots(node: JsonObject, keys: tuple[str, ...]) -> Iterator[tuple[Any, Any, str]]:
    """For each child: what holds it, its key there, and what it adds to the pointer."""
    for key in keys:
        value = node.get(key)
        if key == "body":
            if key in node:
                yield node, key, "/body"
        elif isinstance(value, list):
            yield from ((value, index, f"/{key}/{index}") for index in range(len(value)))
        elif key == "branches" and isinstance(value, dict):
            for name, branch in value.items():
                if isinstance(branch, dict) and "body" in branch:
                    yield branch, "body", branch_suffix(name)


def _predicate_slots(node: JsonObject) -> list[tuple[JsonObject, str]]:
    holder, keys = node, _PREDICATE_KEYS.get(node["node"], ())
    if node["node"] == "call":
        holder, keys = members(node, "poll"), ("until", "fail_when")
    return [(holder, key) for key in keys if key in holder]
