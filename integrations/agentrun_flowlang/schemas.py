"""Types as JSON Schemas."""

from __future__ import annotations

from agentrun_core.document.schemas import REFERENCE_PREFIX
from agentrun_core.document.values import JsonObject
from agentrun_flowlang import types as t

_JSON_TYPES = {t.TEXT: "string", t.NUMBER: "number", t.BOOL: "boolean"}


def add_schema(catalog: JsonObject, type: t.Type) -> str:
    """Puts a written type in a catalog, with the records that it refers to. Gives its id."""
    schema_id = _id_of(type)
    if schema_id not in catalog:
        for record in t.records_in(type):
            if record.name not in catalog:
                catalog[str(record)] = {
                    "type": "object",
                    "properties": {name: _schema(field) for name, field in record.fields.items()},
                    "required": list(record.fields),
                    "additionalProperties": False,
                }
        catalog.setdefault(schema_id, _schema(type))
    return schema_id


def _id_of(type: t.Type) -> str:
    """No declared name has a hyphen."""
    return str(type).replace("[]", "-list").replace("?", "-or-null")


def _schema(type: t.Type) -> JsonObject:
    match type:
        case t.Record():
            return {"$ref": f"{REFERENCE_PREFIX}{type}"}
        case t.List():
            return {"type": "array", "items": _schema(type.item)}
        case t.Nullable():
            return {"anyOf": [_schema(type.inner), {"type": "null"}]}
        case t.Scalar():
            return {"type": _JSON_TYPES[type]}
