"""Warnings: things that are valid, and probably not what the author meant."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentrun_core.admission.early_writes import writes_before_gates
from agentrun_core.document import nodes as n
from agentrun_core.document.fields import Model
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.schemas import KEYWORDS, Catalog, SchemaError, subschemas
from agentrun_core.document.tree import alias_of, root_of
from agentrun_core.document.values import JsonObject, escape_pointer
from agentrun_core.errors import Issue

_ANNOTATIONS = ("$schema", "$comment", "description", "metadata")


def advice_on(document: n.Document, written: JsonObject) -> Iterator[Issue]:
    """`written` is the document's JSON."""
    yield from _unknown_keys(document, written, "")
    yield from _schema_advice(document, "")
    for place in root_of(document).walk():
        node = place.node
        if isinstance(node, n.Map) and node.result_path is None and alias_of(node.body) is None:
            message = "each result is the item's whole state; set resultPath to keep one value"
            yield Issue(place.pointer, "MAP_KEEPS_STATE", message)
        elif isinstance(node, n.Child):
            yield from _schema_advice(node.workflow, f"{place.pointer}/workflow")
    yield from writes_before_gates(document)


def _unknown_keys(parsed: Any, written: Any, pointer: str) -> Iterator[Issue]:
    if isinstance(parsed, Model):
        fields = dict(zip(parsed.document_keys(), type(parsed).model_fields, strict=True))
        for key, member in written.items():
            below = f"{pointer}/{escape_pointer(key)}"
            if key in fields:
                yield from _unknown_keys(getattr(parsed, fields[key]), member, below)
            elif not (key.startswith("x-") or key in _ANNOTATIONS):
                yield Issue(below, "KEY_IGNORED", f'"{key}" is ignored{did_you_mean(key, fields)}')
    elif isinstance(parsed, list | dict):
        for key, member in enumerate(parsed) if isinstance(parsed, list) else parsed.items():
            if isinstance(member, Model):
                yield from _unknown_keys(member, written[key], f"{pointer}/{escape_pointer(key)}")


def _schema_advice(document: n.Document, pointer: str) -> Iterator[Issue]:
    catalog = Catalog(document.schemas)
    for name, schema in document.schemas.items():
        at = f"{pointer}/schemas/{escape_pointer(name)}"
        try:
            ignored = catalog.alone(name).malformed
        except SchemaError as error:
            yield Issue(at, "SCHEMA_MALFORMED", f"the schema {error}")
            continue
        for fault in ignored:
            where, _, why = fault.partition(": ")
            yield Issue(at + where, "SCHEMA_MALFORMED", f"this is ignored, as {why}")
        for where, part in subschemas(schema):
            yield from (Issue(at + where, "SCHEMA_MALFORMED", slip) for slip in _slips(part))


def _slips(schema: JsonObject) -> Iterator[str]:
    for key in schema:
        is_unknown = key not in KEYWORDS and not key.startswith("x-")
        if is_unknown and (hint := did_you_mean(key, KEYWORDS, cutoff=0.75)):
            yield f'"{key}" is not a keyword, so it is ignored{hint}'
    required, declared = schema.get("required"), schema.get("properties", {})
    is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    if is_closed and isinstance(required, list) and isinstance(declared, dict):
        for name in map(str, required):
            if name not in declared:
                yield f'"{name}" is required and also forbidden{did_you_mean(name, declared)}'
