"""Strings and numbers that may fit a schema. The caller checks which do."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from random import Random
from typing import Any

from rstr.xeger import Xeger

from agentrun_core.document.values import JsonObject, is_number

_LONGEST = 1_000_000
_PATTERN_TRIES = 48
_FORMATS = {
    "date": "20{n:02}-01-01",
    "date-time": "20{n:02}-01-01T00:00:00Z",
    "time": "00:00:00.{n}Z",
    "duration": "P{n}D",
    "ipv4": "192.0.2.{n}",
    "ipv6": "2001:db8::{n}",
    "uuid": "00000000-0000-4000-8000-{n:012}",
    "json-pointer": "/{n}",
    "json-pointer-uri-fragment": "#/{n}",
    "relative-json-pointer": "{n}",
    **dict.fromkeys(("email", "idn-email"), "user{n}@example.com"),
    **dict.fromkeys(("hostname", "idn-hostname"), "host{n}.example.com"),
    **dict.fromkeys(("uri", "url", "iri", "uri-reference"), "https://example.com/{n}"),
}
_PYTHON_SPELLINGS = {
    r"\(\?<(?=\w)": "(?P<",
    r"\\p\{N\w*\}": "0",
    r"\\p\{(Lu|Uppercase\w*)\}": "X",
    r"\\p\{\w+\}": "x",
}


def bound(schema: JsonObject, keyword: str, default: int) -> int:
    return int(schema[keyword]) if is_number(schema.get(keyword)) else default


def strings(schema: JsonObject, nth: int) -> Iterator[str]:
    """Another `nth` gives other strings, for lists whose items must differ."""
    length = max(1, bound(schema, "minLength", 1))
    if length > _LONGEST:
        return
    if template := _FORMATS.get(str(schema.get("format"))):
        yield template.format(n=nth + 1)
    yield str(nth or "").rjust(length, "x")
    if isinstance(pattern := schema.get("pattern"), str):
        for match in _matches(pattern, length, nth):
            yield from (match, match.ljust(length, "x"), match.rjust(length, "x"))
    yield ""


def _matches(pattern: str, length: int, nth: int) -> Iterator[str]:
    for javascript, python in _PYTHON_SPELLINGS.items():
        pattern = re.sub(javascript, python, pattern)
    with suppress(re.error, KeyError, IndexError, OverflowError, RecursionError):
        for attempt in range(_PATTERN_TRIES):
            dice = _Dice(nth * _PATTERN_TRIES + attempt, spare=attempt * (length + 3) // 8)
            yield Xeger(dice).xeger(pattern)


class _Dice(Random):
    """Keeps a pattern's matches short, readable, and the same in every process."""

    def __init__(self, seed: int, spare: int) -> None:
        super().__init__(seed)
        self._spare = spare
        self._repeats = 0

    def choice(self, seq: Any) -> Any:
        if isinstance(seq[0], str):
            seq = sorted([character for character in seq if character.isalnum()] or seq)
        return super().choice(seq)

    def randint(self, a: int, b: int) -> int:
        times = super().randint(a, max(a, min(b, a + self._spare)))
        self._repeats += times
        if self._repeats > _LONGEST:
            raise OverflowError
        return times


def numbers(schema: JsonObject, nth: int, *, whole: bool) -> Iterator[float]:
    lows = [schema[k] for k in ("minimum", "exclusiveMinimum") if is_number(schema.get(k))]
    highs = [schema[k] for k in ("maximum", "exclusiveMaximum") if is_number(schema.get(k))]
    step = schema.get("multipleOf", 0)
    unit = Decimal(str(step)) if is_number(step) and step > 0 else Decimal(1)
    start = Decimal(str(max(lows) if lows else min([0, *highs])))
    direction = 1 if lows or not highs else -1
    first = math.ceil(start / unit) if direction > 0 else math.floor(start / unit)
    for offset in range(nth, nth + 20):
        yield _as_json((first + direction * offset) * unit)
    if lows and highs and not whole:
        yield _as_json(start + (Decimal(str(min(highs))) - start) / (nth + 2))
    if lows or highs:  # beside a bound so large that a step of 1 is lost
        yield _as_json(start + direction * abs(start))


def _as_json(number: Decimal) -> float:
    return int(number) if number == number.to_integral_value() else float(number)
