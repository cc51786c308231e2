"""From Python types to the entries of a document's `schemas`."""

from __future__ import annotations

import enum
import inspect
import re
from collections.abc import Mapping
from itertools import count
from typing import Any, Final

from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import core_schema

from agentrun_core.authoring.behaviour import unportable_behaviour
from agentrun_core.document.published_schema import PlainJsonSchema
from agentrun_core.document.schemas import REFERENCE_PREFIX, SchemaError
from agentrun_core.document.values import JsonObject

_CLASS: Final = "x-python-class"
"""Says which class a generated definition came from. It is removed before anyone sees it."""
_GENERATED_PREFIX: Final = "#/$defs/"


class _Generator(PlainJsonSchema):
    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        return {**super().model_schema(schema), _CLASS: schema["cls"]}

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        return {**super().dataclass_schema(schema), _CLASS: schema["cls"]}

    def typed_dict_schema(self, schema: core_schema.TypedDictSchema) -> JsonSchemaValue:
        return {**super().typed_dict_schema(schema), _CLASS: schema.get("cls")}

    def enum_schema(self, schema: core_schema.EnumSchema) -> JsonSchemaValue:
        return {**super().enum_schema(schema), _CLASS: schema["cls"]}


class SchemaTable:
    """The schemas of one document, as its steps ask for them.

    A nested model becomes an entry of its own, since every host resolves a reference to a
    sibling, and not every host sees a sibling's inline definitions.
    """

    def __init__(self, declared: Mapping[str, Any]) -> None:
        self.entries: JsonObject = dict.fromkeys(declared)
        self.types = {name: value for name, value in declared.items() if is_type(value)}
        """The Python type of each entry that has one."""
        self._declared = declared

    def declare(self, schema_id: str) -> None:
        """Fills in one of the entries that the author named."""
        value = self._declared[schema_id]
        self.entries[schema_id] = value
        if schema_id in self.types:
            self.entries[schema_id] = self._linked(*_generate(value, schema_id))

    def id_of(self, annotation: Any, fallback_name: str) -> str:
        """A type's id. One that is new here is added under its class's name, or the fallback."""
        if known := self._known(annotation):
            return known
        schema, definitions = _generate(annotation, fallback_name)
        name = source.__name__ if (source := schema.get(_CLASS)) else fallback_name
        return self._add(annotation, name, schema, definitions)

    def _known(self, annotation: Any) -> str | None:
        return next((name for name, known in self.types.items() if known == annotation), None)

    def _add(self, annotation: Any, name: str, schema: JsonObject, definitions: JsonObject) -> str:
        name = re.sub(r"\W+", "_", name.partition("[")[0])  # a generic's arguments may name modules
        numbered = (f"{name}{number if number > 1 else ''}" for number in count(1))
        schema_id = next(free for free in numbered if free not in self.entries)
        self.types[schema_id], self.entries[schema_id] = annotation, None  # it may refer to itself
        self.entries[schema_id] = self._linked(schema, definitions)
        return schema_id

    def _linked(self, value: Any, definitions: JsonObject) -> Any:
        if isinstance(value, list):
            return [self._linked(member, definitions) for member in value]
        if not isinstance(value, dict):
            return value
        linked = {
            key: self._linked(member, definitions) for key, member in _anonymous(value).items()
        }
        if isinstance(linked.get("anyOf"), list):
            linked["anyOf"] = [_with_sorted_enum(member) for member in linked["anyOf"]]
        reference = value.get("$ref")
        if not (isinstance(reference, str) and reference.startswith(_GENERATED_PREFIX)):
            return linked
        name = reference.removeprefix(_GENERATED_PREFIX)
        target = definitions[name]
        if isinstance(source := target.get(_CLASS), enum.EnumType):  # as a Literal would be
            del linked["$ref"]
            return {**_anonymous(target), **linked}
        key, name = (source, source.__name__) if source else ((name, target), name)
        schema_id = self._known(key) or self._add(key, name, target, definitions)
        return {**linked, "$ref": REFERENCE_PREFIX + schema_id}


def is_type(value: object) -> bool:
    """Anything else is a raw schema, or a mistake that validation will name."""
    return not (value is None or isinstance(value, Mapping | list | tuple | str | int | float))


def _generate(annotation: Any, name: str) -> tuple[JsonObject, JsonObject]:
    """Pydantic's schema for a type, and the definitions that it refers to."""
    if isinstance(annotation, BaseModel):
        raise SchemaError(f"{name} is an instance of {type(annotation).__name__}, not a type")
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        adapter.rebuild()
        if faults := list(dict.fromkeys(unportable_behaviour(adapter.core_schema, name))):
            raise SchemaError(f"JSON Schema cannot carry this: {'; '.join(faults)}")
        schema = adapter.json_schema(schema_generator=_Generator)
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        reason = error.message.partition("\n")[0].partition(". Set `")[0]
        raise SchemaError(f"{name} has no JSON Schema: {reason}") from None
    definitions = schema.pop("$defs", {})
    if list(schema) == ["$ref"]:  # a type that contains itself
        schema = definitions.get(schema["$ref"].removeprefix(_GENERATED_PREFIX), schema)
    return schema, definitions


def _with_sorted_enum(member: Any) -> Any:
    """`typing` caches `Literal[...] | None` in whichever order the process first saw it."""
    if isinstance(member, dict) and isinstance(member.get("enum"), list):
        return {**member, "enum": sorted(member["enum"], key=repr)}
    return member


def _anonymous(schema: JsonObject) -> JsonObject:
    """Without the class's name and docstring, so that neither `-OO` nor a comment moves a pin."""
    if (source := schema.get(_CLASS)) is None:
        return {key: value for key, value in schema.items() if key != _CLASS}
    implied = {
        _CLASS: source,
        "title": source.__name__,
        "description": inspect.cleandoc(source.__doc__ or ""),
    }
    return {k: value for k, value in schema.items() if k not in implied or value != implied[k]}
