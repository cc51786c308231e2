"""What a schema proves about the paths below a value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.values import JsonObject

_OPAQUE = frozenset({"$ref", "anyOf", "oneOf", "allOf", "if", "prefixItems", "patternProperties"})


def closed(*names: str) -> JsonObject:
    """The shape of an object that has just these keys."""
    properties: JsonObject = {name: {} for name in names}
    return {"type": "object", "additionalProperties": False, "properties": properties}


def excluded(schema: Any, segments: Sequence[str]) -> str | None:
    """Why no value of this schema has the path. None if one may have it."""
    for segment in segments:
        if not isinstance(schema, dict) or _OPAQUE.intersection(schema):
            return None
        properties = schema.get("properties")
        properties = properties if isinstance(properties, dict) else {}
        if schema.get("type") == "array" and segment.isdigit():
            schema = schema.get("items")
        elif schema.get("type") != "object":
            return None
        elif segment in properties:
            schema = properties[segment]
        elif schema.get("additionalProperties") is False:
            return f'has no "{segment}"{did_you_mean(segment, properties)}'
        else:
            return None
    return None
