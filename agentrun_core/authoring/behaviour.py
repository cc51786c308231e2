"""Finding what a Python type does that its JSON Schema would not say.

Another host sees only the document, so anything found here would make a run depend on where it
happens. The search is over pydantic's core schema, which also covers dataclasses, typed dicts
and custom types.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import Any

CoreSchema = Mapping[str, Any]

_PLAIN_TYPES = frozenset(
    {"any", "none", "bool", "int", "float", "str", "bytes", "literal", "enum", "uuid"}
    | {"decimal", "date", "time", "datetime", "timedelta", "url", "multi-host-url"}
    | {"list", "tuple", "dict", "nullable", "union", "tagged-union", "default", "custom-error"}
    | {"model", "model-fields", "model-field", "typed-dict", "typed-dict-field"}
    | {"dataclass", "dataclass-args", "dataclass-field", "definitions", "definition-ref"}
)
_WRITTEN_AS_TEXT = frozenset({"decimal", "date", "time", "datetime", "timedelta"})
_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of", "max_digits", "decimal_places", "now_op")
_TEXT_CHANGES = ("strip_whitespace", "to_lower", "to_upper")
_TEXT_KEYS = frozenset({"any", "str", "literal", "enum", "uuid", "definition-ref"})
_SINGLE_CHILDREN = ("schema", "keys_schema", "values_schema", "extras_schema")
_LISTED_CHILDREN = ("items_schema", "choices", "definitions")


def unportable_behaviour(schema: CoreSchema, where: str) -> Iterator[str]:
    """One sentence for each behaviour, beginning with the model and field that have it."""
    if schema["type"] == "json-or-python" and schema["json_schema"]["type"] in ("list", "any"):
        schema = {**schema, **schema["json_schema"]}  # a Sequence, or JsonValue
    if schema["type"] in ("model", "dataclass", "typed-dict") and "cls" in schema:
        where = schema["cls"].__name__
    if schema["type"].startswith("function-"):
        if not _is_standard_validator(schema):
            yield f"{where} has a validator ({_name(schema['function']['function'])})"
    elif schema["type"] in ("set", "frozenset"):
        yield f"{where} is a set, whose order differs from run to run (use a list)"
    elif schema["type"] not in _PLAIN_TYPES:
        yield f"{where} has a type that is not plain JSON data"
        return
    for fault in (*_value_faults(schema), *_field_faults(schema), *_class_faults(schema)):
        yield f"{where} {fault}"
    for computed in schema.get("computed_fields") or ():
        yield f"{where}.{computed['property_name']} is a computed field"
    for suffix, child in _children(schema):
        yield from unportable_behaviour(child, where + suffix)


def _children(schema: CoreSchema) -> Iterator[tuple[str, CoreSchema]]:
    if schema["type"] == "dataclass-args":
        yield from ((f".{field['name']}", field) for field in schema["fields"])
    elif schema["type"] in ("model-fields", "typed-dict"):
        yield from ((f".{name}", field) for name, field in schema["fields"].items())
    yield from (("", schema[key]) for key in _SINGLE_CHILDREN if key in schema)
    for key in _LISTED_CHILDREN:
        members = schema.get(key, [])
        if isinstance(members, dict):
            members = members.values() if key == "choices" else [members]
        yield from (("", member[0] if isinstance(member, tuple) else member) for member in members)


def _under_validators(schema: CoreSchema) -> CoreSchema:
    while schema["type"].startswith("function-") and "schema" in schema:
        schema = schema["schema"]
    return schema


def _name(function: object) -> str:
    return getattr(function, "__qualname__", type(function).__name__).rpartition("<locals>.")[2]


def _module(function: object) -> str:
    return getattr(function, "__module__", None) or ""


def _is_standard_validator(schema: CoreSchema) -> bool:
    """Pydantic builds URLs, email addresses and `use_enum_values` from validators of its own."""
    function = schema["function"]["function"]
    if _under_validators(schema)["type"] in ("enum", "literal"):  # it takes the member's value
        is_pydantics = _module(function).startswith("pydantic.")
        return isinstance(function, attrgetter) or (is_pydantics and _name(function) == "<lambda>")
    return _module(function) == "pydantic.networks"


def _value_faults(schema: CoreSchema) -> Iterator[str]:
    serializer = schema.get("serialization", {}).get("function")
    if serializer and not _module(serializer).startswith("pydantic."):
        yield f"has a serializer ({_name(serializer)})"
    config = schema.get("config", {})
    for change in _TEXT_CHANGES:
        if schema.get(change) or config.get(f"str_{change}"):
            yield f"changes text ({change})"
    pattern = schema.get("pattern")
    if isinstance(pattern, re.Pattern) and pattern.flags & ~re.UNICODE:
        yield "has a pattern with flags"
    if schema["type"] in _WRITTEN_AS_TEXT:
        yield from (f"bounds a {schema['type']} ({key})" for key in _BOUNDS if key in schema)
        if schema.get("tz_constraint", "aware") != "aware":
            yield "restricts the time zone"
    if schema.get("keys_schema", {"type": "any"})["type"] not in _TEXT_KEYS:
        yield "has keys that are not strings"
    if callable(schema.get("discriminator")):
        yield f"has a discriminator function ({_name(schema['discriminator'])})"


def _field_faults(schema: CoreSchema) -> Iterator[str]:
    if schema["type"] == "default" and not _is_optional(schema):
        yield "has a default that would be filled in (make it required, or `... | None = None`)"
    if schema.get("validation_alias") != schema.get("serialization_alias"):
        yield "is read and written under different names (use one `alias`)"
    if schema.get("serialization_exclude") or schema.get("serialization_exclude_if"):
        yield "is excluded when the model is written"


def _is_optional(default: CoreSchema) -> bool:
    """Whether the default only stands for a value that was left out."""
    inner = _under_validators(default["schema"])
    nullable = inner["type"] in ("nullable", "any", "none") or None in inner.get("expected", ())
    return nullable and default.get("default", ...) is None


def _class_faults(schema: CoreSchema) -> Iterator[str]:
    if schema.get("custom_init"):
        yield "has an __init__ of its own"
    if schema.get("post_init"):
        yield "has a post-init hook or private attributes"
