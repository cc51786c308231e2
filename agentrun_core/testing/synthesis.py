"""Making a value that fits a schema."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, count, islice
from typing import Any

from agentrun_core.document.schemas import Schema, SchemaError, dereferenced
from agentrun_core.document.values import JsonObject, equal
from agentrun_core.errors import WorkflowError
from agentrun_core.testing.samples import bound, numbers, strings

Choose = Callable[[str, int], int]
"""Given the name of a choice and the number of its options, gives the one to take."""

_MOST_VALUES = 100_000
_DEEPEST = 40
_IMPLIED_TYPES = {
    **dict.fromkeys(("properties", "required"), "object"),
    **dict.fromkeys(("items", "minItems"), "array"),
    **dict.fromkeys(("minimum", "maximum", "multipleOf"), "number"),
}


class SynthesisError(WorkflowError):
    code = "synthesis_failed"


class _NoFitError(Exception):
    """Nothing that was tried fits one part of a schema."""


@dataclass(frozen=True, slots=True)
class _Spot:
    path: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    """The definitions that the value is inside."""
    nth: int = 0

    @property
    def is_sparse(self) -> bool:
        """Inside itself, a recursive schema gets only what it requires."""
        return len(set(self.references)) < len(self.references)

    def below(self, name: str, nth: int = 0) -> _Spot:
        return replace(self, path=(*self.path, name), nth=self.nth + nth)


def synthesize(
    schema: JsonObject,
    choose: Choose = lambda name, options: 0,
    hints: Mapping[str, list[Any]] | None = None,
    name: str = "",
) -> Any:
    """A value for a resolved schema. `hints` are values to prefer, by the name of their field."""
    try:
        return _Synthesis(schema, choose, hints or {}).value(schema, _Spot((name,)))
    except _NoFitError as error:
        raise SynthesisError(f"could not make a value that fits the schema at {error}") from None


@lru_cache(maxsize=512)
def _compiled(text: str) -> Schema:
    return Schema(json.loads(text))


class _Synthesis:
    def __init__(self, root: JsonObject, choose: Choose, hints: Mapping[str, list[Any]]) -> None:
        self._root = root
        self._choose = choose
        self._hints = hints
        self._made = count()

    def value(self, schema: Any, spot: _Spot) -> Any:
        if next(self._made) > _MOST_VALUES:
            raise SynthesisError(f"the schema needs more than {_MOST_VALUES:,} values")
        where = ".".join(spot.path)
        if schema is False or len(spot.path) + len(spot.references) > _DEEPEST:
            raise _NoFitError(where)
        schema = schema if isinstance(schema, dict) else {}
        fits = self._test(schema)
        options: list[Any] = []
        made = (islice(filter(fits, group), 1) for group in self._candidates(schema, spot))
        hinted = filter(fits, self._hints.get(spot.path[-1], ()))
        for option in chain(hinted, chain.from_iterable(made)):
            if not any(equal(option, known) for known in options):
                options.append(option)
        if not options:
            raise _NoFitError(where)
        return options[(self._choose(where, len(options)) + spot.nth) % len(options)]

    def _test(self, schema: JsonObject) -> Callable[[Any], bool]:
        text = json.dumps(schema)
        if '"$ref"' in text:
            text = json.dumps({**schema, "definitions": self._root.get("definitions", {})})
        try:
            compiled = _compiled(text)
        except SchemaError:
            return lambda value: True
        return lambda value: not compiled.problems(value)

    def _candidates(self, schema: JsonObject, spot: _Spot) -> Iterator[Iterator[Any]]:
        """Groups of values. The first that fits in each group is one option."""
        if isinstance(reference := schema.get("$ref"), str):
            spot = replace(spot, references=(*spot.references, reference))
            if spot.references.count(reference) > 2:
                return
            schema = dereferenced(schema, self._root)
        if "const" in schema or isinstance(schema.get("enum"), list):
            members = [schema["const"]] if "const" in schema else schema["enum"]
            yield from (iter([member]) for member in sorted(members, key=lambda m: m is None))
        elif groups := self._forms(schema):
            inside = replace(spot, references=(*spot.references, f"form {len(spot.references)}"))
            values = [self._each(forms, inside) for forms in groups]
            yield from [chain(*values)] if spot.is_sparse else values
        else:
            yield from self._of_type(schema, spot)

    def _each(self, schemas: list[JsonObject], spot: _Spot) -> Iterator[Any]:
        for schema in schemas:
            with suppress(_NoFitError):
                yield self.value(schema, spot)

    def _forms(self, schema: JsonObject) -> list[list[JsonObject]]:
        """Simpler schemas, each without one of this one's combinators. Null is a last resort."""

        def joined(keyword: str, *parts: Any) -> JsonObject:
            merged = {key: value for key, value in schema.items() if key != keyword}
            for part in parts:
                merged = _merged(merged, dereferenced(part, self._root))
            return merged

        if isinstance(schema.get("allOf"), list):
            return [[joined("allOf", *schema["allOf"])]]
        for keyword in ("anyOf", "oneOf"):
            if isinstance(schema.get(keyword), list) and schema[keyword]:
                forms = [
                    joined(keyword) | part if _is_reference(part) else joined(keyword, part)
                    for part in schema[keyword]
                ]
                nulls = [form for form in forms if form.get("type") == "null"]
                return [[form, *nulls] for form in forms if form not in nulls] or [nulls]
        if "if" in schema:
            met = joined("if", schema["if"], schema.get("then"))
            return [[met], [joined("if", schema.get("else"))]]
        return []

    def _of_type(self, schema: JsonObject, spot: _Spot) -> Iterator[Iterator[Any]]:
        implied = next((kind for key, kind in _IMPLIED_TYPES.items() if key in schema), "string")
        declared = schema.get("type", implied)
        kinds = (
            sorted(map(str, declared), key="null".__eq__) if type(declared) is list else [declared]
        )
        if kinds[:1] == ["boolean"]:
            yield from (iter([False]), iter([True]))
        else:
            yield chain.from_iterable(self._samples(kind, schema, spot) for kind in kinds)

    def _samples(self, kind: object, schema: JsonObject, spot: _Spot) -> Iterator[Any]:
        with suppress(_NoFitError):
            if kind == "object":
                yield from self._objects(schema, spot)
            elif kind == "array":
                yield from self._arrays(schema, spot)
            elif kind in ("integer", "number"):
                yield from numbers(schema, spot.nth, whole=kind == "integer")
            elif kind in ("boolean", "null"):
                yield False if kind == "boolean" else None
            else:
                for nth in range(spot.nth, spot.nth + 2):
                    yield from strings(schema, nth)

    def _objects(self, schema: JsonObject, spot: _Spot) -> Iterator[JsonObject]:
        properties, other = _part(schema, "properties", dict), schema.get("additionalProperties")
        patterns = _part(schema, "patternProperties", dict)
        required = {
            name: self.value(properties.get(name, other), spot.below(name))
            for name in map(str, _part(schema, "required", list))
        }
        full = required.copy()
        for name in () if spot.is_sparse else [name for name in properties if name not in required]:
            with suppress(_NoFitError):
                full[name] = self.value(properties[name], spot.below(name))
        pattern, member = next(iter(patterns.items()), ("", other))
        names = _merged({"type": "string", "pattern": pattern}, schema.get("propertyNames"))
        for nth in range(bound(schema, "minProperties", 0) - len(full)):
            key = self.value(names, spot.below("(key)", nth))
            full[str(key)] = self.value(member, spot.below("(value)"))
        yield full
        yield required

    def _arrays(self, schema: JsonObject, spot: _Spot) -> Iterator[list[Any]]:
        leading, rest = _part(schema, "prefixItems", list), schema.get("items")
        if isinstance(rest, list):
            leading, rest = rest, schema.get("additionalItems")
        if "contains" in schema and not leading:
            leading = [_merged(_merged({}, rest), schema["contains"])]
        least = bound(schema, "minItems", 0)
        usual = max(least, len(leading) or int(bool(rest)))
        for length in [least] if spot.is_sparse else dict.fromkeys([usual, least]):
            with suppress(_NoFitError):
                yield [
                    self.value(
                        leading[index] if index < len(leading) else rest,
                        spot.below("[]", index if schema.get("uniqueItems") else 0),
                    )
                    for index in range(min(length, bound(schema, "maxItems", length)))
                ]


def _is_reference(schema: Any) -> bool:
    return isinstance(schema, dict) and "$ref" in schema


def _part(schema: JsonObject, keyword: str, kind: type) -> Any:
    """A malformed keyword is ignored, as it is in validation."""
    return schema[keyword] if isinstance(schema.get(keyword), kind) else kind()


def _merged(schema: JsonObject, other: Any) -> JsonObject:
    if not isinstance(other, dict):
        return schema
    merged = schema | other
    if required := _part(schema, "required", list) + _part(other, "required", list):
        merged["required"] = list(dict.fromkeys(map(str, required)))
    ours, theirs = _part(schema, "properties", dict), _part(other, "properties", dict)
    if ours and theirs:
        both = {name: {"allOf": [ours[name], theirs[name]]} for name in ours if name in theirs}
        merged["properties"] = ours | theirs | both
    return merged
