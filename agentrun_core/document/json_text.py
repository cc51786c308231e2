"""JSON text as JavaScript writes it, and the pin that is built on it."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import rfc8785

from agentrun_core.document.values import MAX_SAFE_INTEGER, JsonObject

_INDEX_KEY = re.compile(r"0|[1-9][0-9]{0,9}")
_MAX_INDEX = 2**32 - 2
_SURROGATE = re.compile("[\ud800-\udfff]")
_quote: Callable[[str], str] = json.JSONEncoder(ensure_ascii=False).encode


def stringify(value: Any) -> str:
    """What `JSON.stringify` gives, except that large integers stay exact."""
    return _escape_surrogates(_write(value, canonical=False))


def pretty(value: Any) -> str:
    """Indented JSON text that reads back as the same value, in any encoding of Unicode."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    if "Infinity" in text:  # a number that overflowed a double when it was read
        text = re.sub(r'("(?:[^"\\]|\\.)*")|Infinity', lambda match: match[1] or "1e999", text)
    return _escape_surrogates(text)


def canonical_json(value: Any) -> str:
    """RFC 8785, but for the key order and the numbers that JavaScript imposes."""
    return _escape_surrogates(_write(value, canonical=True))


def pin_of(document: Any) -> str:
    """The SHA-256 that identifies a document on every Workflow v2 host."""
    return hashlib.sha256(canonical_json(document).encode()).hexdigest()


def ordered_keys(value: JsonObject, *, canonical: bool = False) -> Iterable[str]:
    """Keys as JavaScript lists them: those that look like array indexes come first."""
    indexes = {k for k in value if k.isdigit() and _INDEX_KEY.fullmatch(k) and int(k) <= _MAX_INDEX}
    names = [key for key in value if key not in indexes]
    if canonical:
        names.sort(key=lambda key: key.encode("utf-16-be", "surrogatepass"))
    return [*sorted(indexes, key=int), *names]


def _write(value: Any, *, canonical: bool) -> str:
    kind = type(value)
    if kind is str:
        return _quote(value)
    if kind is dict:
        members = [
            f"{_quote(key)}:{_write(value[key], canonical=canonical)}"
            for key in ordered_keys(value, canonical=canonical)
        ]
        return f"{{{','.join(members)}}}"
    if kind is list:
        return f"[{','.join([_write(member, canonical=canonical) for member in value])}]"
    if kind is int:
        if not canonical or abs(value) <= MAX_SAFE_INTEGER:
            return str(value)
        value = float(str(value))  # unlike float(value), this overflows to infinity
    if type(value) is float and not math.isfinite(value):
        return "null"
    return rfc8785.dumps(value).decode()


def _escape_surrogates(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub(lambda m: f"\\u{ord(m[0]):04x}", text)
