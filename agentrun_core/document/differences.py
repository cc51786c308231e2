"""Where two JSON values differ."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from agentrun_core.document.json_text import stringify
from agentrun_core.document.values import ABSENT, equal

_SHOWN = 120
_LEAD_IN = 30


class Difference(NamedTuple):
    path: tuple[str, ...]
    before: Any
    after: Any
    """Either may be `ABSENT`."""

    @property
    def where(self) -> str:
        return ".".join(self.path)

    def excerpts(self) -> tuple[str, str]:
        """Both values as text. Long ones are cut around the point at which they part."""
        texts = ["nothing" if v is ABSENT else stringify(v) for v in (self.before, self.after)]
        same = next((i for i, (a, b) in enumerate(zip_longest(*texts)) if a != b), 0)
        start = max(0, same - _LEAD_IN) if max(map(len, texts)) > _SHOWN else 0
        before, after = (
            "…" * bool(start) + text[start : start + _SHOWN] + "…" * (len(text) > start + _SHOWN)
            for text in texts
        )
        return before, after


def differences(before: Any, after: Any, path: tuple[str, ...] = ()) -> Iterator[Difference]:
    if type(before) is dict and type(after) is dict:
        for key in before | after:
            yield from differences(before.get(key, ABSENT), after.get(key, ABSENT), (*path, key))
    elif type(before) is list and type(after) is list and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from differences(*pair, (*path, str(index)))
    elif not equal(before, after):
        yield Difference(path, before, after)
