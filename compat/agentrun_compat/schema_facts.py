"""The parts of a schema that hosts treat differently."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentrun_compat.outline import members
from agentrun_core.document.questions import questions_of
from agentrun_core.document.schemas import Schema, SchemaError, dereferenced
from agentrun_core.document.templates import strings_in
from agentrun_core.document.values import JsonObject, trim


class SchemaFacts:
    """Reads each schema once, however many nodes name it."""

    def __init__(self) -> None:
        self._types: dict[Schema | None, set[str]] = {None: set()}
        self._words: dict[Schema | None, list[str]] = {None: []}

    def question_types(self, schema: Schema | None) -> set[str]:
        if schema and schema not in self._types:
            try:
                self._types[schema] = {q["type"] for q in questions_of(schema).values()}
            except SchemaError:
                self._types[schema] = set()  # validation reports it
        return self._types[schema]

    def listed_null_words(self, schema: Schema | None) -> list[str]:
        if schema and schema not in self._words:
            self._words[schema] = list(dict.fromkeys(_null_words(schema.json, schema.json)))
        return self._words[schema]


def _null_words(part: Any, root: JsonObject) -> Iterator[str]:
    """Strings such as "None" that some property lists, while it also admits null."""
    if isinstance(part, dict):
        for rule in members(part, "properties").values():
            variants = _variants(rule, root)
            if "null" in strings_in([variant.get("type") for variant in variants]):
                listed = strings_in([[v.get("enum"), v.get("const")] for v in variants])
                yield from (w for w in listed if trim(w).lower() in ("null", "none", "n/a"))
    if isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            yield from _null_words(inner, root)


def _variants(rule: Any, root: JsonObject) -> list[JsonObject]:
    found: dict[int, JsonObject] = {}
    pending = [rule]
    while pending:
        variant = dereferenced(pending.pop(), root)
        if isinstance(variant, dict) and id(variant) not in found:
            found[id(variant)] = variant
            for key in ("anyOf", "oneOf"):
                pending += variant[key] if isinstance(variant.get(key), list) else ()
    return list(found.values())
