"""Turning a model's "null", "none" and "n/a" into null, where the schema admits null."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentrun_core.document.schemas import dereferenced
from agentrun_core.document.values import JsonObject, trim

_SPELLINGS = ("null", "none", "n/a")
_LEVELS = 6


def repair_nulls(value: Any, schema: Any, root: JsonObject, depth: int = 0) -> None:
    """Changes the value in place."""
    if type(value) is not dict or depth > _LEVELS:
        return
    for variant in _variants(schema, root):
        properties = variant.get("properties")
        for name, rule in properties.items() if isinstance(properties, dict) else ():
            member = value.get(name)
            if type(member) is str:
                if trim(member).lower() in _SPELLINGS and _means_null(member, rule, root):
                    value[name] = None
            elif type(member) is list:
                for items in [v["items"] for v in _variants(rule, root) if "items" in v]:
                    for element in member:
                        repair_nulls(element, items, root, depth + 1)
            else:
                repair_nulls(member, rule, root, depth + 1)


def _variants(schema: Any, root: JsonObject, depth: int = 0) -> Iterator[JsonObject]:
    schema = dereferenced(schema, root)
    if isinstance(schema, dict) and depth <= _LEVELS:
        yield schema
        for keyword in ("anyOf", "oneOf"):
            for variant in schema[keyword] if isinstance(schema.get(keyword), list) else ():
                yield from _variants(variant, root, depth + 1)


def _means_null(text: str, schema: Any, root: JsonObject) -> bool:
    nullable = False
    for variant in _variants(schema, root):
        listed, types = variant.get("enum"), variant.get("type")
        if variant.get("const") == text or (isinstance(listed, list) and text in listed):
            return False
        nullable |= types == "null" or (isinstance(types, list) and "null" in types)
    return nullable
