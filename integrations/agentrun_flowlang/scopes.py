"""What a piece of a program can see, and what it knows is not null."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable
from dataclasses import dataclass, field

from agentrun_flowlang import syntax as s
from agentrun_flowlang import type_system as t

Path = tuple[s.Name | str, ...]
"""A binding's declaration, and then fields."""


@dataclass(frozen=True, eq=False)
class Binding:
    declaration: s.Name
    type: t.Type
    is_stage: bool
    stage_depth: int
    """The number of stages that the declaration is inside."""


@dataclass(frozen=True)
class Scope:
    names: ChainMap[str, Binding] = field(default_factory=ChainMap)
    present: ChainMap[Path, bool] = field(default_factory=ChainMap)
    """Paths that are not null here. True where only a `require` says so, which a host can waive."""
    stages: tuple[tuple[str, frozenset[str]], ...] = ()
    """The name and the `after` list of each enclosing stage, outermost first."""

    def inner(self, present: Iterable[Path] = ()) -> Scope:
        known = self.present.new_child(dict.fromkeys(present, False))
        return Scope(self.names.new_child(), known, self.stages)

    def inside(self, stage: s.Stage) -> Scope:
        entry = (stage.name.text, frozenset(name.text for name in stage.after))
        return Scope(self.names.new_child(), self.present.new_child(), (*self.stages, entry))

    def hidden_from(self, binding: Binding) -> str | None:
        """The enclosing stage that lacks this binding in its `after` list."""
        crossed = self.stages[binding.stage_depth :] if binding.is_stage else ()
        return next(
            (name for name, after in crossed if binding.declaration.text not in after), None
        )
