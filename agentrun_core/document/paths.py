"""Dotted paths into state."""

from __future__ import annotations

import re
from typing import Any

from agentrun_core.document.values import ABSENT, trim

_INDEX = re.compile(r"0|[1-9][0-9]{0,17}")


class StatePath:
    """A path, split once."""

    __slots__ = ("segments", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self.segments = tuple(text.split(".")) if text else ()

    def read(self, value: Any) -> Any:
        """The value at this path, or `ABSENT`."""
        for segment in self.segments:
            if type(value) is dict:
                value = value.get(segment, ABSENT)
            elif type(value) is list and _INDEX.fullmatch(segment) and int(segment) < len(value):
                value = value[int(segment)]
            else:
                return ABSENT
        return value


def is_concrete(value: Any) -> bool:
    """Whether a value satisfies `requires`."""
    if type(value) is str:
        return bool(trim(value))
    if type(value) is dict:
        return any(map(is_concrete, value.values()))
    if type(value) is list:
        return any(map(is_concrete, value))
    return value is not None and value is not ABSENT
