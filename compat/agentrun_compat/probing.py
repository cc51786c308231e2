"""Writes the profile of a host that nobody has described, by asking its own validation."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, Final, Literal, TypeVar

from agentrun_compat.profile import NAMED_FEATURES, NODE_COUNT
from agentrun_compat.releases import EARLY_BOUNDS
from agentrun_compat.samples import LEAVES, PREDICATES, TERMINALS, Samples, document_of
from agentrun_compat.vocabulary import fields_of
from agentrun_core.document import nodes as n
from agentrun_core.document.predicates import PREDICATE_MODELS
from agentrun_core.document.values import JsonObject
from agentrun_core.errors import WorkflowError

T = TypeVar("T")
Answer = bool | Literal["unknown"]
Wrap = Callable[[JsonObject], JsonObject]
"""Puts a node or a predicate where a document can hold it, and returns the root."""

LARGEST_NUMBER: Final = 1_000_000
LARGEST_COUNT: Final = 1_000

_MADE_UP = "no_such_name"
_ILL_TYPED = [[0]]


class ProbeError(WorkflowError):
    code = "probe_failed"


class RefusesEverythingError(ProbeError):
    pass


def probe(
    accepts: Callable[[JsonObject], bool],
    *,
    name: str = "probed",
    tool: str = "read",
    jobs: int | None = None,
) -> JsonObject:
    """A host profile, from a function that says whether the host accepts a document.

    `tool` is one that the host has, in case it checks names. `jobs` calls are made at a time.
    """
    pool = ThreadPoolExecutor(jobs or os.cpu_count())
    try:
        return {"name": name, **_Probe(accepts, Samples(tool), pool).profile()}
    finally:
        pool.shutdown(cancel_futures=True)


class _Probe:
    def __init__(
        self, accepts: Callable[[JsonObject], bool], samples: Samples, pool: ThreadPoolExecutor
    ) -> None:
        self._ask = cache(lambda text: accepts(json.loads(text)))
        self._samples = samples
        self._pool = pool
        self._has_refused = False
        self._holders: dict[str, list[tuple[JsonObject, set[str], Wrap]]] = {}
        """By kind or predicate, each accepted sample with the fields that it may have."""

    def profile(self) -> JsonObject:
        forms = self._each(self._accepts_form, LEAVES + TERMINALS)
        leaf = next((form for form in LEAVES if forms[form]), None)
        if leaf is None:
            raise RefusesEverythingError("the host refuses everything, even the simplest documents")
        self._samples = dataclasses.replace(self._samples, leaf=leaf)
        predicates = self._predicates()
        rest = [form for form in (*n.NODE_MODELS, "dispatch") if form not in forms]
        forms |= self._each(self._accepts_form, rest)
        kinds: dict[str, bool] = {}
        for form in (*n.NODE_MODELS, "dispatch"):
            kind = form.partition(":")[0]
            kinds[kind] = kinds.get(kind, False) or forms[form]
            if forms[form] and form in n.NODE_MODELS:
                fields = set(fields_of(kind, n.NODE_MODELS[form]))
                self._holders.setdefault(kind, []).append((self._samples.node(form), fields, dict))
        transports = {form[5:]: ok for form, ok in forms.items() if form.startswith("call:")}
        profile = {
            "node_kinds": self._unless_lax(kinds, {**self._samples.node(leaf), "node": _MADE_UP}),
            "predicates": predicates,
            "transports": self._unless_lax(
                transports, {**self._samples.node("call:tool"), "via": _MADE_UP}
            ),
            "fields": self._fields(),
        }
        if not self._has_refused:
            raise ProbeError("the host accepts everything, even invalid documents")
        return {**profile, "behaviours": self._behaviours(), "bounds": self._bounds()}

    def _each(self, question: Callable[[str], T], names: Iterable[str]) -> dict[str, T]:
        names = list(names)
        return dict(zip(names, self._pool.map(question, names), strict=True))

    def _accepts(self, root: JsonObject) -> bool:
        accepted = self._ask(json.dumps(document_of(root)))
        if not accepted:
            self._has_refused = True
        return accepted

    def _accepts_form(self, form: str) -> bool:
        return self._accepts(self._samples.node(form))

    def _unless_lax(self, accepted: dict[str, bool], made_up: JsonObject) -> dict[str, Answer]:
        """Acceptance shows nothing if the host also accepts a name that no host has."""
        if self._accepts(made_up):
            return {name: "unknown" if ok else False for name, ok in accepted.items()}
        return {**accepted, "*": False}

    def _predicates(self) -> dict[str, Answer]:
        for form, key in (("escalate", "when"), ("loop", "until")):
            wrap = partial(self._samples.with_field, self._samples.node(form), key)
            accepted = self._accepted_predicates(wrap)
            if any(accepted.values()):
                return self._unless_lax(accepted, wrap({"predicate": _MADE_UP, "path": "x"}))
        return {}

    def _accepted_predicates(self, wrap: Wrap) -> dict[str, bool]:
        samples = dict(PREDICATES)
        accepted = self._each(lambda name: self._accepts(wrap(samples[name])), samples)
        if usable := next((name for name, ok in accepted.items() if ok), None):
            self._samples = dataclasses.replace(self._samples, predicate=samples[usable])
        samples["not"] = {"predicate": "not", "of": self._samples.predicate}
        accepted["not"] = self._accepts(wrap(samples["not"]))
        for name in (name for name, ok in accepted.items() if ok):
            self._holders[name] = [
                (samples[name], set(fields_of(name, PREDICATE_MODELS[name])), wrap)
            ]
        return accepted

    def _fields(self) -> dict[str, Answer]:
        strict = not self._accepts({**self._samples.node(self._samples.leaf), _MADE_UP: 1})
        names = [
            feature.name
            for feature in NAMED_FEATURES
            if feature.section == "fields" and feature.name.partition(".")[0] in self._holders
        ]
        answers = self._each(partial(self._field, strict=strict), names)
        return {**answers, "*": False} if strict else answers

    def _field(self, name: str, *, strict: bool) -> Answer:
        """`strict` says that the host refuses the keys of a node which it does not know."""
        field, _, member = name.partition("=")
        owner, _, path = field.partition(".")
        if path == "guard":
            return "unknown"  # we have no model from which to build one
        holders = [holder for holder in self._holders[owner] if name in holder[1]]
        if not holders:
            return False
        if any(self._samples.with_field(sample, path) == sample for sample, _, _ in holders):
            return True
        sample, _, wrap = holders[0]
        vary = partial(self._samples.with_field, sample, path)
        value: Any = (member if field == "agent.context" else [member]) if member else None
        if not self._accepts(wrap(vary(value))):
            return False
        if strict and not member and "." not in path and owner not in PREDICATE_MODELS:
            return True
        # An unread key is accepted too. A host that reads this one refuses a wrong value in it.
        wrong = (_MADE_UP if isinstance(value, str) else [_MADE_UP]) if member else _ILL_TYPED
        return "unknown" if self._accepts(wrap(vary(wrong))) else True

    def _behaviours(self) -> dict[str, Answer]:
        if "chain" not in self._holders:
            return {}
        return {"repeated_labels": self._accepts(_chain(self._samples.leaves(1) * 2))}

    def _bounds(self) -> JsonObject:
        names = [*EARLY_BOUNDS, "map.maxConcurrency", "agent.max_turns", "parallel.branches"]
        bounds = self._each(self._bound, [NODE_COUNT, *names])
        return {name: bound for name, bound in bounds.items() if bound is not None}

    def _bound(self, name: str) -> JsonObject | int | None:
        """The largest whole value that is accepted, found by bisection."""
        owner, _, path = ("chain.steps" if name == NODE_COUNT else name).partition(".")
        if owner not in self._holders:
            return None
        sample = self._holders[owner][0][0]
        is_count = path in ("steps", "branches")

        def accepted(size: int) -> bool:
            value = self._samples.leaves(size - (name == NODE_COUNT)) if is_count else size
            return self._accepts(self._samples.with_field(sample, path, value))

        low, high = (2, LARGEST_COUNT) if is_count else (1, LARGEST_NUMBER)
        if accepted(high):
            return {"max": high, "severity": "unknown", "reason": "the probe tried no more"}
        if not accepted(low):
            return None
        while high - low > 1:
            middle = min((low + high) // 2, low * 4)  # real bounds are small
            low, high = (middle, high) if accepted(middle) else (low, middle)
        return low


def _chain(steps: list[JsonObject]) -> JsonObject:
    return {"node": "chain", "steps": steps}
