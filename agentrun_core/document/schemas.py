"""A document's schema catalog: references resolved, and each schema compiled once."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, Final
from urllib.parse import quote, unquote, urlsplit

import jsonschema_rs

from agentrun_core.document.values import ABSENT, JsonObject, escape_pointer, pointer_to

MAX_PROBLEMS: Final = 8
REFERENCE_PREFIX: Final = "#/definitions/"

_SCHEMA_KEYWORDS = frozenset(
    {"additionalItems", "additionalProperties", "contains", "else", "if", "items", "not"}
    | {"propertyNames", "then", "unevaluatedItems", "unevaluatedProperties"}
    | {"allOf", "anyOf", "oneOf", "prefixItems"}
)
_SCHEMA_MAP_KEYWORDS = frozenset(
    {"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
)
# These would change the dialect, or the base that references resolve against.
_IGNORED_KEYWORDS = frozenset({"$schema", "$id", "$anchor", "$dynamicRef", "$recursiveRef"})
KEYWORDS: Final = sorted(
    _SCHEMA_KEYWORDS
    | _SCHEMA_MAP_KEYWORDS
    | _IGNORED_KEYWORDS
    | {"$ref", "$comment", "const", "enum", "type", "format", "pattern", "multipleOf"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"}
    | {"minItems", "maxItems", "uniqueItems", "minContains", "maxContains", "required"}
    | {"minProperties", "maxProperties", "dependentRequired", "title", "description", "default"}
    | {"example", "examples", "deprecated", "readOnly", "writeOnly", "criteria"}
    | {"contentEncoding", "contentMediaType", "contentSchema"}
)


class SchemaError(ValueError):
    """A schema cannot be used."""


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    return bool(parts.scheme and parts.netloc) and not re.search(r"\s", text)


def _is_pointer_fragment(text: str) -> bool:
    return bool(re.fullmatch(r"#(/([\w.!$&'()*+,;:=@-]|%[0-9a-fA-F]{2}|~[01])*)*", text, re.ASCII))


class Schema:
    """A self-contained schema. Checking never coerces and never fills defaults."""

    def __init__(self, json_schema: JsonObject) -> None:
        self.json = json_schema
        self.malformed: list[str] = []
        """Keywords that mean nothing as written. They are ignored, as on other hosts."""
        self._validator = self._compile(_modernised(_well_formed(json_schema)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.json,)

    def problems(self, value: Any) -> list[str]:
        """Up to eight rules that the value breaks. They never quote the value."""
        if value is ABSENT:
            return ["#/type: there is no value"] if "type" in self.json else []
        try:
            if self._validator.is_valid(value):
                return []
            return [_describe(e) for e in islice(self._validator.iter_errors(value), MAX_PROBLEMS)]
        except ValueError:
            if (repaired := _well_formed(value)) == value:
                raise
            return self.problems(repaired)

    def _compile(self, schema: JsonObject) -> jsonschema_rs.Validator:
        while True:
            try:
                return jsonschema_rs.Draft202012Validator(
                    schema,
                    validate_formats=True,
                    formats={"url": _is_url, "json-pointer-uri-fragment": _is_pointer_fragment},
                    offline=True,
                    mask="the value",
                )
            except jsonschema_rs.ValidationError as error:
                pointer = _drop_keyword(schema, error.instance_path)
                if pointer is None or pointer.endswith(("/pattern", "/patternProperties")):
                    raise SchemaError(f"does not compile: {error.message}") from None
                self.malformed.append(f"{pointer}: {error.message}")
            except (jsonschema_rs.ReferencingError, ValueError) as error:
                raise SchemaError(f"does not compile: {error}") from None


def _describe(error: jsonschema_rs.ValidationError) -> str:
    rule, place = pointer_to(error.schema_path), pointer_to(error.instance_path)
    return f"#{rule}: {error.message[:300]}" + (f" (at {place[:200]})" if place else "")


def _well_formed(value: Any) -> Any:
    """The value with lone surrogates replaced, since the validator takes only Unicode."""
    text = json.dumps(value, ensure_ascii=False)
    return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _modernised(schema: Any) -> Any:
    """The 2020-12 form of a schema that may use draft-07's tuples."""
    if isinstance(schema, list):
        return [_modernised(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    modern = {}
    for keyword, value in schema.items():
        if keyword in _SCHEMA_KEYWORDS:
            modern[keyword] = _modernised(value)
        elif keyword in _SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
            modern[keyword] = {name: _modernised(member) for name, member in value.items()}
        elif keyword == "$ref" and isinstance(value, str):
            name = value.removeprefix(REFERENCE_PREFIX)
            modern[keyword] = REFERENCE_PREFIX + quote(escape_pointer(name), safe="")
        elif keyword not in _IGNORED_KEYWORDS:
            modern[keyword] = value
    if isinstance(modern.get("items"), list):
        tuple_items, modern["items"] = modern["items"], modern.pop("additionalItems", True)
        modern |= {"prefixItems": tuple_items} if tuple_items else {}
    return modern


def subschemas(schema: Any, pointer: str = "") -> Iterator[tuple[str, JsonObject]]:
    """A schema and each one inside it, with their pointers."""
    if isinstance(schema, list):
        for index, member in enumerate(schema):
            yield from subschemas(member, f"{pointer}/{index}")
    elif isinstance(schema, dict):
        yield pointer, schema
        for keyword, value in schema.items():
            if keyword in _SCHEMA_KEYWORDS:
                yield from subschemas(value, f"{pointer}/{keyword}")
            elif keyword in _SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
                for name, member in value.items():
                    yield from subschemas(member, f"{pointer}/{keyword}/{escape_pointer(name)}")


def _drop_keyword(schema: JsonObject, path: list[str | int]) -> str | None:
    """Removes the innermost keyword on a path, and returns its pointer."""
    holder: Any = schema
    found: tuple[JsonObject, str, int] | None = None
    for depth, segment in enumerate(path):
        if isinstance(holder, dict):
            key = str(segment) if str(segment) in holder else unquote(str(segment))
            if key not in holder:
                return None
            found, holder = (holder, key, depth), holder[key]
        elif isinstance(holder, list):
            holder = holder[int(segment)]
    if found is None:
        return None
    owner, key, depth = found
    del owner[key]
    return pointer_to(path[: depth + 1])


class Catalog:
    """The schemas of one document. A child has a catalog of its own."""

    def __init__(self, schemas: JsonObject) -> None:
        self._schemas = schemas
        self._compiled: dict[str, Schema] = {}

    def __getitem__(self, schema_id: str) -> Schema:
        if schema_id not in self._compiled:
            self._compiled[schema_id] = Schema(self._resolved(schema_id))
        return self._compiled[schema_id]

    def alone(self, schema_id: str) -> Schema:
        """The schema with other entries left open, so that checking them all takes linear time."""
        return Schema(self._resolved(schema_id, alone=True))

    def _own_definitions(self, schema_id: str) -> JsonObject:
        schema = self._schemas[schema_id]
        definitions = schema.get("definitions") if isinstance(schema, dict) else None
        return definitions if isinstance(definitions, dict) else {}

    def _resolved(self, schema_id: str, *, alone: bool = False) -> JsonObject:
        """The schema with everything that it refers to under its `definitions`."""
        root = self._schemas[schema_id]
        if not isinstance(root, dict):
            raise SchemaError("is not an object")
        # A target is (owner, name) for an inline definition, and (None, id) for a catalog entry.
        names: dict[tuple[str | None, str], str] = {
            (schema_id, name): name for name in self._own_definitions(schema_id)
        }
        taken = set(names.values())
        pending = list(names)

        def linked(value: Any, owner: str) -> Any:
            if isinstance(value, list):
                return [linked(member, owner) for member in value]
            if not isinstance(value, dict):
                return value
            copy = {key: linked(member, owner) for key, member in value.items()}
            if isinstance(value.get("$ref"), str):
                target = self._target(value["$ref"], owner)
                if target not in names:
                    name = target[1]
                    while name in taken:
                        name += "_"
                    names[target] = name
                    taken.add(name)
                    pending.append(target)
                copy["$ref"] = REFERENCE_PREFIX + names[target]
            return copy

        resolved: JsonObject = linked(_without_definitions(root), schema_id)
        definitions = {}
        for owner, name in pending:
            if owner is None:
                body = {} if alone else linked(_without_definitions(self._schemas[name]), name)
            else:
                body = linked(self._own_definitions(owner)[name], owner)
            definitions[names[owner, name]] = body
        return {**resolved, "definitions": definitions} if definitions else resolved

    def _target(self, reference: str, owner: str) -> tuple[str | None, str]:
        name = reference.removeprefix(REFERENCE_PREFIX)
        if name == reference or "/" in name:
            raise SchemaError(f'refers to "{reference}"; only #/definitions/<name> is allowed')
        if name in self._own_definitions(owner):
            return owner, name
        if name in self._schemas:
            return None, name
        raise SchemaError(f'refers to "{reference}", which is not defined')


def _without_definitions(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    return {key: value for key, value in schema.items() if key != "definitions"}


def dereferenced(schema: Any, root: JsonObject) -> Any:
    """Follows `$ref` within a resolved schema. Keywords beside a reference win."""
    seen = set()
    while isinstance(schema, dict) and isinstance(reference := schema.get("$ref"), str):
        target = root.get("definitions", {}).get(reference.removeprefix(REFERENCE_PREFIX))
        if reference in seen or not isinstance(target, dict):
            break
        seen.add(reference)
        schema = {**target, **{key: value for key, value in schema.items() if key != "$ref"}}
    return schema


REPORT_SCHEMA: Final = Schema(
    {
        "type": "object",
        "properties": {"report_markdown": {"type": "string", "minLength": 40, "pattern": r"\S"}},
        "required": ["report_markdown"],
        "additionalProperties": False,
    }
)
SHELL_RESULT_SCHEMA: Final = Schema(
    {
        "type": "object",
        "properties": {
            "code": {"type": "integer"},
            "stdout": {"type": "string"},
            "stderr": {"type": "string"},
            "truncated": {"type": "boolean"},
        },
        "required": ["code", "stdout", "stderr"],
    }
)
