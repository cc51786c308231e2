"""Mechanical predicates, compiled into functions of a value."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from agentrun_core.document import predicates as p
from agentrun_core.document.paths import StatePath
from agentrun_core.document.templates import strings_in
from agentrun_core.document.values import ABSENT, equal, is_number, json_type, single_spaced

Test = Callable[[Any], bool]

_WORDS = re.compile(r"[^\W_]+")
_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
_SHORTEST_QUOTE = 8


def compile_predicate(predicate: p.Mechanical) -> Test:
    if isinstance(predicate, p.Not):
        inner = compile_predicate(predicate.of)
        return lambda value: not inner(value)
    if isinstance(predicate, p.QuoteMissing):
        return lambda value: count_quotes(predicate, value)[1] > 0
    read = StatePath(predicate.key if isinstance(predicate, p.NoNewItems) else predicate.path).read
    holds = _test(predicate)
    return lambda value: holds(read(value))


def _test(predicate: p.Mechanical) -> Test:
    match predicate:
        case p.FieldEquals(value=expected):
            return lambda value: equal(value, expected)
        case p.FieldTrue():
            return lambda value: value is True
        case p.In(values=members):
            return lambda value: any(equal(value, member) for member in members)
        case p.CountGte(n=n):
            return lambda value: (len(value) if type(value) is list else _number(value)) >= n
        case p.Gte(n=n):
            return lambda value: is_number(value) and value >= n
        case p.Lt(n=n):
            return lambda value: is_number(value) and value < n
        case p.Empty():
            return lambda value: value in ([], "", None, ABSENT)
        case p.FieldType(type=name):
            return lambda value: json_type(value) == name
        case _:
            return lambda value: value in ([], "", None, ABSENT, 0)


def _number(value: Any) -> Any:
    return value if is_number(value) else 0


def count_quotes(predicate: p.QuoteMissing, state: Any) -> tuple[int, int]:
    """How many quotes are long enough to check, and how many of those are in no page."""
    found = StatePath(predicate.path).read(state)
    candidates = found if type(found) is list else [found]
    if predicate.field is not None:
        candidates = list(map(StatePath(predicate.field).read, candidates))
    quotes = [_normalised(text) for text in candidates if type(text) is str]
    quotes = [
        q for q in quotes if len(q.encode("utf-16-le", "surrogatepass")) >= 2 * _SHORTEST_QUOTE
    ]
    if not quotes:
        return 0, 0
    pages = [
        _normalised(text)
        for path in predicate.pages
        for text in strings_in(StatePath(path).read(state))
    ]
    unmatched = [quote for quote in quotes if not any(quote in page for page in pages)]
    reduced_pages = [_reduced(page) for page in pages] if unmatched else []
    missed = sum(
        not (words and any(words in page for page in reduced_pages))
        for words in map(_reduced, unmatched)
    )
    return len(quotes), missed


def _normalised(text: str) -> str:
    return single_spaced(text.lower().translate(_PUNCTUATION))


def _reduced(text: str) -> str:
    return " ".join(_WORDS.findall(text))
