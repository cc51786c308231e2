"""Types as JSON Schemas."""

from __future__ import annotations

from agentrun_core.document.parsing import MAX_DOCUMENT_VALUES
from agentrun_core.document.schemas import REFERENCE_PREFIX
from agentrun_core.document.values import JsonObject
from agentrun_flowlang import type_system as t

_JSON_TYPES = {t.TEXT: "string", t.NUMBER: "number", t.BOOL: "boolean"}


class DocumentTooLargeError(Exception):
    pass


class SchemaWriter:
    """Each stage has a catalog of its own, so a small source can ask for a very large document."""

    def __init__(self) -> None:
        self._values = 0

    def add(self, catalog: JsonObject, type: t.Type) -> str:
        """Puts a written type in a catalog, with the records that it refers to. Gives its id."""
        schema_id = str(type).replace("[]", "-list").replace("?", "-or-null")
        if schema_id not in catalog:
            for record in t.records_in(type):
                if record.name not in catalog:
                    catalog[str(record)] = self._record(record)
            catalog.setdefault(schema_id, _schema(type))
        return schema_id

    def _record(self, record: t.Record) -> JsonObject:
        self._values += 3 * len(record.fields)  # at the least
        if self._values > MAX_DOCUMENT_VALUES:
            raise DocumentTooLargeError(f"it holds more than {MAX_DOCUMENT_VALUES:,} values")
        return {
            "type": "object",
            "properties": {name: _schema(field) for name, field in record.fields.items()},
            "required": list(record.fields),
            "additionalProperties": False,
        }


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
