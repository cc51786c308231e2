"""Annotations that turn a model's fields into the questions of a judgment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field


def yes_no(question: str, *, yes: str | None = None, no: str | None = None) -> Any:
    """For `Annotated[bool, ...]`. `yes` and `no` say what each answer means."""
    sides = {"true": yes, "false": no}
    return _asking(question, {side: text for side, text in sides.items() if text is not None})


def choice(question: str, criteria: Mapping[str, str] | None = None) -> Any:
    """For `Annotated[Literal[...], ...]`, or an enum. `criteria` says when to choose an option."""
    return _asking(question, dict(criteria or {}))


def score(question: str, levels: Sequence[str]) -> Any:
    """For `Annotated[int, ...]`. The answer is the index of one of 2 to 10 levels."""
    if isinstance(levels, str):
        raise TypeError("levels should be a list of texts, not one string")
    return _asking(question, list(levels), ge=0, le=len(levels) - 1)


def _asking(question: str, criteria: Any, **bounds: Any) -> Any:
    extra = {"criteria": criteria} if criteria else None
    return Field(description=question, json_schema_extra=extra, **bounds)
