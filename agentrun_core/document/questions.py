"""Turning a question schema into the questions that a judge is asked."""

from __future__ import annotations

from typing import Any, Final

from agentrun_core.document.json_text import ordered_keys
from agentrun_core.document.schemas import Schema, SchemaError, dereferenced
from agentrun_core.document.values import JsonObject, equal, trim

MAX_OPTIONS: Final = 240

Questions = dict[str, JsonObject]
"""Question id to `{type, instructions, criteria?}`. The types are noul, choice and score."""


def questions_of(schema: Schema) -> Questions:
    root = dereferenced(schema.json, schema.json)
    properties = root.get("properties")
    if _type(root) != "object" or not isinstance(properties, dict) or not properties:
        raise SchemaError("is not a question schema: it needs to be an object with properties")
    questions = {}
    for name in ordered_keys(properties):
        try:
            questions[name] = _question(dereferenced(properties[name], schema.json))
        except SchemaError as error:
            raise SchemaError(f'is not a question schema: "{name}" {error}') from None
    return questions


def _type(schema: JsonObject) -> Any:
    declared = schema.get("type")
    if isinstance(declared, list):
        rest = [name for name in declared if name != "null"]
        return rest[0] if len(rest) == 1 else None
    return declared


def _text(value: Any) -> str | None:
    return (trim(value) or None) if isinstance(value, str) else None


def _question(schema: Any) -> JsonObject:
    if not isinstance(schema, dict) or not (instructions := _text(schema.get("description"))):
        raise SchemaError("needs a description, which is the question that is asked")
    kind = _type(schema)
    if kind == "boolean":
        return yes_no_question(instructions, schema.get("criteria"))
    if kind == "string":
        return choice_question(instructions, _options(schema))
    if kind == "integer":
        return {"type": "score", "instructions": instructions, "criteria": _levels(schema)}
    raise SchemaError("should be a boolean, a string with an enum, or an integer with criteria")


def yes_no_question(instructions: str, criteria: Any) -> JsonObject:
    if criteria is not None and not isinstance(criteria, dict):
        raise SchemaError('should have criteria of the form {"true": ..., "false": ...}')
    sides = {
        side: text for side in ("true", "false") if (text := _text((criteria or {}).get(side)))
    }
    return {"type": "noul", "instructions": instructions, **({"criteria": sides} if sides else {})}


def choice_question(instructions: str, options: JsonObject) -> JsonObject:
    criteria = {option: _text(text) for option, text in options.items()}
    return {"type": "choice", "instructions": instructions, "criteria": criteria}


def _options(schema: JsonObject) -> JsonObject:
    options, criteria = schema.get("enum"), schema.get("criteria", {})
    if not (
        isinstance(options, list)
        and 1 <= len(options) <= MAX_OPTIONS
        and all(isinstance(option, str) for option in options)
    ):
        raise SchemaError(f"needs an enum of 1 to {MAX_OPTIONS} strings")
    if not isinstance(criteria, dict):
        raise SchemaError("should have criteria that map options to text")
    if unknown := [option for option in criteria if option not in options]:
        raise SchemaError(f'has criteria for "{unknown[0]}", which is not in its enum')
    return {option: criteria.get(option) for option in options}


def _levels(schema: JsonObject) -> list[str]:
    criteria = schema.get("criteria")
    levels = [_text(level) or "" for level in criteria] if isinstance(criteria, list) else []
    if not 2 <= len(levels) <= 10 or not all(levels):
        raise SchemaError("needs criteria: a list of 2 to 10 texts, one for each level")
    last = len(levels) - 1
    if not equal(schema.get("minimum", 0), 0) or not equal(schema.get("maximum", last), last):
        raise SchemaError(f"should run from 0 to {last}, the index of its last level")
    return levels
