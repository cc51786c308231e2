"""The names of features, and those that our own models have."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Final, Literal, NamedTuple, get_args, get_origin

from agentrun_core.document import nodes as n
from agentrun_core.document.fields import Model
from agentrun_core.document.predicates import PREDICATE_MODELS

Section = Literal[
    "node_kinds",
    "fields",
    "predicates",
    "transports",
    "behaviours",
    "tools",
    "agent_tools",
    "providers",
]
SECTIONS: Final[tuple[Section, ...]] = get_args(Section)

SUBMITTING: Final = ("agent", "decide", "extract")
GENERATIVE: Final = (*SUBMITTING, "report", "artifact")
JUDGMENTS: Final = ("judge", "pick", "sift")

ENUMERATED: Final = ("agent.context", "call.retry.on")
"""Fields that hosts support value by value, as in `agent.context=fork`."""


class Feature(NamedTuple):
    section: Section
    name: str

    def __str__(self) -> str:
        return f"{self.section.removesuffix('s')}:{self.name}"

    def parents(self) -> Iterator[Feature]:
        """What a field is part of, from its node kind or predicate inward."""
        if self.section != "fields":
            return
        path, is_value, _ = self.name.partition("=")
        owner, *keys = path.split(".")
        yield Feature("predicates" if owner in PREDICATE_MODELS else "node_kinds", owner)
        for depth in range(1, len(keys) + bool(is_value)):
            yield Feature("fields", ".".join([owner, *keys[:depth]]))


def fields_of(owner: str, model: type[Model]) -> Iterator[str]:
    """A model's fields, those of its parts included: `call.retry`, `call.retry.attempts`."""
    for key, field in zip(model.document_keys(), model.model_fields.values(), strict=True):
        if key in ("node", "predicate"):
            continue
        yield (name := f"{owner}.{key}")
        for inner in _types_in(field.annotation):
            if name in ENUMERATED and get_origin(inner) is Literal:
                yield from (f"{name}={value}" for value in get_args(inner))
            elif _is_part(inner):
                yield from fields_of(name, inner)


def _types_in(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _types_in(argument)


def _is_part(annotation: Any) -> bool:
    """Whether this is a model such as `Retry`, which has no name of its own in a document."""
    return (
        isinstance(annotation, type)
        and issubclass(annotation, Model)
        and not issubclass(annotation, (n.BaseNode, n.Document, *PREDICATE_MODELS.values()))
    )


def modelled() -> dict[Feature, None]:
    """Every node kind, predicate, transport and field of our models, as an ordered set."""
    owners = [(form.partition(":")[0], model) for form, model in n.NODE_MODELS.items()]
    calls = [form for form in n.NODE_MODELS if form.startswith("call:")]
    return dict.fromkeys(
        [
            *(Feature("node_kinds", kind) for kind in n.NODE_KINDS),
            *(Feature("predicates", name) for name in PREDICATE_MODELS),
            *(Feature("transports", form.removeprefix("call:")) for form in calls),
            *(
                Feature("fields", name)
                for owner, model in (*owners, *PREDICATE_MODELS.items())
                for name in fields_of(owner, model)
            ),
        ]
    )


OURS: Final = modelled()
