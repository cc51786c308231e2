"""Which features a document uses, and where."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from agentrun_compat.outline import Outline, Site, is_foreign_key, members
from agentrun_compat.schema_facts import SchemaFacts
from agentrun_compat.vocabulary import ENUMERATED, GENERATIVE, JUDGMENTS, OURS, SUBMITTING, Feature
from agentrun_core.document.schemas import dereferenced
from agentrun_core.document.templates import OPTIONAL_PLACEHOLDER, strings_in
from agentrun_core.document.values import JsonObject

_FLAT_STEPS = ("code", "call", "escalate", *SUBMITTING, *JUDGMENTS)
_TEMPLATE_KEYS = ("state", "images", "args", "input", "env", "produces")
_INDEX = re.compile(r"0|[1-9][0-9]*")


class Use(NamedTuple):
    site: Site
    subject: str
    """What is used, as the start of a message."""
    value: Any = None


_Found = Iterator[tuple[Feature, str, Any]]
_Relied = Iterator[tuple[str, str]]
"""A behaviour's name, and what relies on it."""


def features_used(outline: Outline) -> dict[Feature, list[Use]]:
    uses: dict[Feature, list[Use]] = defaultdict(list)
    schemas = SchemaFacts()
    labels: set[str] = set()
    for site in outline.sites:
        kind = Feature("node_kinds", site.kind)
        uses[kind].append(Use(site, f'the node kind "{site.kind}"'))
        if kind not in OURS:
            continue
        for feature, subject, value in _written(site):
            uses[feature].append(Use(site, subject, value))
        for name, subject in dict.fromkeys([*_relied_on(site, schemas), *_repeated(site, labels)]):
            uses[Feature("behaviours", name)].append(Use(site, subject))
    return dict(uses)


def _written(site: Site) -> _Found:
    """What the node spells out: fields, predicates, and the names that it gives the host."""
    node = site.node
    yield from _fields(site.kind, node)
    for key in node:
        if is_foreign_key(site.kind, key):
            yield Feature("fields", f"{site.kind}.{key}"), f"the field {site.kind}.{key}", None
    for predicate in site.predicates():
        name = predicate["predicate"]
        yield (feature := Feature("predicates", name)), f'the predicate "{name}"', None
        if feature in OURS:
            yield from _fields(name, predicate)
    if site.kind == "call" and isinstance(via := node.get("via"), str):
        yield Feature("transports", via), f'a call via "{via}"', None
        if via == "tool" and isinstance(tool := node.get("tool"), str):
            yield Feature("tools", tool), f'the tool "{tool}"', None
    if site.kind in GENERATIVE:
        for tool in dict.fromkeys(strings_in(node.get("tools"))):
            yield Feature("agent_tools", tool), f'the tool "{tool}"', None
    if (asker := _asker(site)) and isinstance(provider := asker.get("provider"), str):
        yield Feature("providers", provider), f'the provider "{provider}"', asker.get("model")


def _fields(owner: str, holder: JsonObject) -> _Found:
    """Only our own fields: inside a part such as `retry`, every host ignores other keys."""
    for key, value in holder.items():
        name = f"{owner}.{key}"
        if "." in key or (feature := Feature("fields", name)) not in OURS:
            continue
        yield feature, f"the field {name}", value
        if name in ENUMERATED:
            for member in dict.fromkeys(strings_in(value)):
                if (chosen := Feature("fields", f"{name}={member}")) in OURS:
                    yield chosen, f'"{member}" in {name}', None
        elif name == "route.branches" and isinstance(value, dict):
            yield from _fields(name, {k: None for b in value for k in members(value, b)})
        elif isinstance(value, dict):
            yield from _fields(name, value)


def _asker(site: Site) -> JsonObject | None:
    """The part of a node that carries its provider fields."""
    if site.kind in JUDGMENTS or (site.kind == "route" and "valuePath" not in site.node):
        return site.node
    return next((p for p in site.predicates() if p["predicate"] == "ask"), None)


def _relied_on(site: Site, schemas: SchemaFacts) -> _Relied:
    """The behaviours, differing between hosts, that decide what this node does."""
    node = site.node
    yield from _path_behaviours(site)
    yield from _judging_behaviours(site, schemas)
    for name in ("write", "limits", "agent"):
        is_idle = name == "write" and node.get("tools") == []  # it can write nothing on any host
        if members(members(node, "metadata"), "flow").get(name) is not None and not is_idle:
            yield f"metadata.flow.{name}", f"metadata.flow.{name}"
    if site.kind in GENERATIVE and "instructions" in node and "thinking" not in node:
        yield "medium_thinking", "a step that does not set thinking"
    if site.kind in SUBMITTING:
        if isinstance(tier := node.get("tier"), str):
            yield "any_tier", f'the tier "{tier}"'
        for word in schemas.listed_null_words(site.schema(node.get("out"))):
            yield "listed_null_words", f'the option "{word}" of a property that admits null'
    elif site.kind == "call" and (schema := site.schema(node.get("out"))):
        result = dereferenced(schema.json, schema.json)
        for key in ("outcome", "effect_status"):
            if isinstance(result, dict) and key in members(result, "properties"):
                yield "any_effect_result", f'a result with the property "{key}"'
    elif site.kind == "workflow" and _is_composed(site):
        yield "composed_recovery", "a child that is nested or has control flow of its own"


def _path_behaviours(site: Site) -> _Relied:
    predicates = list(site.predicates())
    for predicate in predicates:
        for path in strings_in([predicate.get(key) for key in ("path", "key")]):
            # State is an object, so only a poll's result can itself be an array.
            if any(map(_INDEX.fullmatch, path.split(".")[site.kind != "call" :])):
                yield "array_index", f'the path "{path}"'
    asks = [predicate for predicate in predicates if predicate["predicate"] == "ask"]
    for holder in (site.node, members(site.node, "verify"), *asks):
        for text in strings_in([holder.get(key) for key in _TEMPLATE_KEYS]):
            if OPTIONAL_PLACEHOLDER.fullmatch(text):
                yield "optional_placeholder", f'the optional placeholder "{text}"'


def _judging_behaviours(site: Site, schemas: SchemaFacts) -> _Relied:
    asker, verify = _asker(site), members(site.node, "verify")
    if asker is None and not verify:
        return
    asker = asker or {}
    if site.kind in ("pick", "route"):
        types = {"choice"}
    else:
        types = schemas.question_types(site.schema((verify or asker).get("out")))
    if types - {"noul"}:
        yield "rounded_probabilities", "a choice or score question"
        yield "finely_rounded_answers", "a choice or score question"
    if "score" in types:
        yield "rounded_scores", "a score question"
    if site.kind == "sift":
        yield "sift_splitting", "a sift"
    yield "decision_receipts", "a question to a judge"
    yield "decision_escalation", "a question to a judge"
    if asker.get("provider", "jev") == "jev":
        yield "long_jev_requests", "a question to a judge"
    if asker.get("evidence") != "off" and ("evidence" in asker or "provider" in asker):
        yield "sanitised_evidence", "a question that may bring evidence"


def _is_composed(site: Site) -> bool:
    """Whether a child's steps need execution paths, not just labels, to be told apart."""
    if any(outer.kind in ("map", "loop", "route", "workflow") for outer in site.ancestors()):
        return True
    root = members(members(site.node, "workflow"), "root")
    steps = root.get("steps") if root.get("node") == "chain" else [root]
    return isinstance(steps, list) and any(
        isinstance(step, dict) and step.get("node") not in _FLAT_STEPS for step in steps
    )


def _repeated(site: Site, seen: set[str]) -> _Relied:
    if isinstance(label := site.node.get("label"), str):
        if label in seen:
            yield "repeated_labels", f'a second node labelled "{label}"'
        seen.add(label)
