"""Suggestions for a misspelt name."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

_MAX_CANDIDATES = 500  # keeps a document with thousands of faults linear


def did_you_mean(name: object, known: Iterable[str], cutoff: float = 0.6) -> str:
    """The end of a message that suggests the nearest known name, or nothing."""
    by_folded = {other.lower()[:100]: other for other in islice(known, _MAX_CANDIDATES)}
    nearest = get_close_matches(str(name).lower()[:100], by_folded, n=1, cutoff=cutoff)
    return f'; did you mean "{by_folded[nearest[0]]}"?' if nearest else ""
