"""A document's schemas and a host's tools, in the forms that model APIs accept."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from agentrun_core.document.schemas import REFERENCE_PREFIX, dereferenced
from agentrun_core.document.values import JsonObject

_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs")
_DATA = ("const", "default", "enum", "examples")
_WRAPPER = "value"


class OutputShape:
    """An object schema to show a model. The run's own schema still decides what fits."""

    def __init__(self, schema: JsonObject) -> None:
        definitions = schema.get("definitions", {})
        self._names = api_names(definitions)
        root = {k: v for k, v in dereferenced(schema, schema).items() if k != "definitions"}
        self._wrapped = root.get("type") != "object"
        if self._wrapped:
            root = {"type": "object", "properties": {_WRAPPER: root}, "required": [_WRAPPER]}
        if definitions:
            root["$defs"] = {self._names[name]: body for name, body in definitions.items()}
        self.is_open = False
        """Whether some object in it takes keys that the schema does not list."""
        self.json: JsonObject = self._adapted(root)

    def candidate_in(self, output: JsonObject) -> Any:
        return output.get(_WRAPPER, output) if self._wrapped else output

    def _adapted(self, schema: Any) -> Any:
        if isinstance(schema, list):
            return [self._adapted(member) for member in schema]
        if not isinstance(schema, dict):
            return schema
        adapted: JsonObject = {}
        for keyword, value in schema.items():
            if keyword in _MAPS_OF_SCHEMAS and isinstance(value, dict):
                adapted[keyword] = {name: self._adapted(rule) for name, rule in value.items()}
            elif keyword == "$ref" and isinstance(value, str):
                name = value.removeprefix(REFERENCE_PREFIX)
                adapted[keyword] = f"#/$defs/{self._names.get(name, name)}"
            elif keyword not in ("$id", "$schema"):
                adapted[keyword] = value if keyword in _DATA else self._adapted(value)
        if adapted.get("type") == "object" and _needs_undeclared_keys(adapted):
            self.is_open |= adapted.get("additionalProperties") is not False
            # Providers close an object that does not say, and a closed one could only be {}.
            adapted.setdefault("additionalProperties", True)
        return adapted


def _needs_undeclared_keys(schema: JsonObject) -> bool:
    declared, required = schema.get("properties"), schema.get("required")
    if not isinstance(declared, dict) or not declared:
        return True
    if isinstance(schema.get("additionalProperties"), dict) or "patternProperties" in schema:
        return True
    return isinstance(required, list) and any(str(name) not in declared for name in required)


def api_names(names: Iterable[str], reserved: Iterable[str] = ()) -> dict[str, str]:
    """A distinct name for each, of the few characters that every provider allows."""
    taken, allowed = set(reserved), {}
    for position, name in enumerate(names):
        plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_"
        while plain in taken:
            plain, position = f"{plain[:56]}_{position}", position + 1
        taken.add(plain)
        allowed[name] = plain
    return allowed


def parameters_of(fn: Callable[..., Any]) -> JsonObject:
    """The JSON Schema of a function's keyword arguments."""
    parameters = inspect.signature(fn, eval_str=True).parameters.values()
    fields: dict[str, Any] = {
        f"field_{position}": (  # an argument may have a name that a model's field cannot
            Any if p.annotation is p.empty else p.annotation,
            Field(... if p.default is p.empty else p.default, alias=p.name),
        )
        for position, p in enumerate(parameters)
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    }
    takes_more = any(p.kind is p.VAR_KEYWORD for p in parameters)
    config = ConfigDict(extra="allow" if takes_more else "forbid")
    model: type[BaseModel] = create_model("arguments", __config__=config, **fields)
    return model.model_json_schema()
