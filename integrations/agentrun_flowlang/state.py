"""Where each binding lives in a run's state."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from agentrun_flowlang import syntax as s

UNUSABLE_KEYS = frozenset({"item", "item_index", "__proto__"})
"""A map overwrites the first two, and JavaScript hosts cannot assign the last."""


class StateLayout:
    def __init__(self, declarations: dict[s.Name, s.Name], input_fields: Iterable[str]) -> None:
        self._declarations = declarations
        self._taken = {*UNUSABLE_KEYS, *input_fields}
        self._uses: Counter[str] = Counter()
        self.paths: dict[s.Name, str] = {}
        """By declaration. The empty path is the state itself, which starts as the input."""

    def new_key(self, hint: str) -> str:
        """A key that nothing else in the program writes."""
        key = hint
        while key in self._taken:
            self._uses[hint] += 1
            key = f"{hint}_{self._uses[hint] + 1}"
        self._taken.add(key)
        return key

    def path_of(self, node: s.Value) -> str | None:
        """Where a value already is, if it only reads a binding or its fields."""
        if not (read := s.as_path(node)):
            return None
        name, fields = read
        return ".".join(filter(None, [self.paths[self._declarations[name]], *fields]))
