"""Which nodes become task runs, what those are called, and which options they get."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Final

from agentrun_core.document import nodes as n
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.tree import Place, asker_of, position_of, root_of
from agentrun_core.errors import WorkflowError
from agentrun_prefect.options import PrefectOptions, StepOptions

SHOWN_ITEMS: Final = 100
"""A map of up to this many items shows every step."""


@dataclass(frozen=True, slots=True)
class Slot:
    """A node that becomes a task run each time that it is visited."""

    place: Place
    label: str
    """With the labels of the invocations that lead to it, and numbered if it is not unique."""
    options: StepOptions | None

    def run_name(self, path: str) -> str:
        return self.label + position_of(path)


class Layout:
    def __init__(self, document: n.Document, options: PrefectOptions) -> None:
        self.options = options
        places = list(root_of(document).walk())
        self.weights: Counter[str] = Counter()
        """By pointer: the task runs that a visit makes, counting each map and loop body once."""
        for place in reversed(places):
            if _calls_host(place.node) or (_is_child(place) and self._is_shown(place)):
                self.weights[place.pointer] += 1
            if place.parent:
                self.weights[place.parent.pointer] += self.weights[place.pointer]
        shown = [
            p for p in places if _calls_host(p.node) or (_is_child(p) and self.weights[p.pointer])
        ]
        labels = [_full_label(place) for place in shown]
        totals, seen = Counter(labels), Counter[str]()
        self.slots: dict[str, Slot] = {}
        for place, label in zip(shown, labels, strict=True):
            seen[label] += 1
            name = label if totals[label] == 1 else f"{label} #{seen[label]}"
            self.slots[place.pointer] = Slot(place, name, self._options_for(place))
        _require_known("label", options.labels, {*labels, *(place.label for place in shown)})
        _require_known(
            "kind", options.kinds, set(n.NODE_KINDS) - {"chain", "code", "map", "parallel"}
        )

    @property
    def remote_children(self) -> list[str]:
        """The pointers of the children that run as deployments."""
        return [at for at, slot in self.slots.items() if slot.options and slot.options.deployment]

    def _is_shown(self, child: Place) -> bool:
        return bool(self.weights[child.pointer] or self._options_for(child))

    def _options_for(self, place: Place) -> StepOptions | None:
        labels = dict.fromkeys((place.label, _full_label(place)))
        found = [self.options.kinds.get(place.node.node), *map(self.options.labels.get, labels)]
        chosen = [options for options in found if options]
        return reduce(or_, chosen) if chosen else None


def _calls_host(node: n.Node) -> bool:
    return isinstance(node, n.Generative | n.Call) or asker_of(node) is not None


def _is_child(place: Place) -> bool:
    return isinstance(place.node, n.Child)


def _full_label(place: Place) -> str:
    labels, outer = [place.label], place.parent
    while outer:
        if _is_child(outer):
            labels.append(outer.label)
        outer = outer.parent
    return "/".join(reversed(labels))


def _require_known(what: str, given: Iterable[str], known: set[str]) -> None:
    for name in given:
        if name not in known:
            raise WorkflowError(
                f'options are set for the {what} "{name}", and no step that becomes a task run '
                f"has it{did_you_mean(name, sorted(known))}",
                code="options_invalid",
            )
