"""The JSON Schema of a document, for editors. It comes from the models that parse one."""

from __future__ import annotations

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from agentrun_core.document import nodes as n
from agentrun_core.document.fields import KIND_FIELDS
from agentrun_core.document.values import JsonObject


class PlainJsonSchema(GenerateJsonSchema):
    """Leaves out what pydantic adds unasked: field titles, and OpenAPI's `discriminator`."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        return {"oneOf": super().tagged_union_schema(schema)["oneOf"]}


class _Generator(PlainJsonSchema):
    """In Python an omitted key is None and a kind is implied. In a document neither is so."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") is None:
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        generated = super().model_schema(schema)
        properties = generated["properties"]
        kinds = [key for key in KIND_FIELDS if key in properties]
        generated["required"] = kinds + generated.get("required", [])
        if schema["cls"] is n.FileArtifact:
            properties["type"]["not"] = {"enum": list(n.PROSE_TYPES)}
        return generated


def document_schema() -> JsonObject:
    """Checks the shape of a document. The rules between its parts need `validate_document`."""
    definitions = n.Document.model_json_schema(schema_generator=_Generator)["$defs"]
    root = {**definitions["Document"], "title": "Workflow v2"}
    return {"$schema": _Generator.schema_dialect, **root, "$defs": definitions}
