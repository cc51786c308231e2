"""A workflow's input as a flow's parameters, and as the form that the UI shows for them."""

from __future__ import annotations

import inspect
import json
import keyword
import re
from collections.abc import Mapping
from typing import Annotated, Any, Final

from pydantic import BaseModel, WithJsonSchema
from pydantic_core import MISSING

from agentrun_core.admission.data_flow import check_data_flow
from agentrun_core.admission.workflow import Workflow
from agentrun_core.document.schemas import Catalog, dereferenced
from agentrun_core.document.values import JsonObject, as_given

MAX_PARAMETER_BYTES: Final = 512 * 1024
PIN_KEYWORD: Final = "x-agentrun-pin"
WHOLE_INPUT: Final = "input"

_RESERVED = frozenset({"wait_for", "return_state", "self", "cls"})
_INLINED_REFERENCES = 200


class LargeInput:
    """Carries an argument past Prefect, which would refuse to store it."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


class _Supplied(inspect.BoundArguments):
    def apply_defaults(self) -> None:
        """An omitted property stays absent."""


class _InputSignature(inspect.Signature):
    """Leaves a missing property for the input schema to report, and takes a whole input too."""

    def bind(self, /, *args: Any, **kwargs: Any) -> inspect.BoundArguments:
        by_property = next(iter(self.parameters.values())).kind is inspect.Parameter.KEYWORD_ONLY
        args = tuple(map(_plain_argument, args))
        kwargs = {name: _plain_argument(value) for name, value in kwargs.items()}
        if by_property and args and isinstance(whole := args[0], Mapping):
            args, kwargs = args[1:], {**whole, **kwargs}
        arguments = self.bind_partial(*args, **kwargs).arguments
        if parameter_bytes(arguments) > MAX_PARAMETER_BYTES:
            arguments.update({name: LargeInput(value) for name, value in arguments.items()})
        return _Supplied(self, arguments)


def _plain_argument(value: Any) -> Any:
    """An argument can also be a list of models."""
    return (
        [_plain_argument(member) for member in value] if _holds_models(value) else as_given(value)
    )


def _holds_models(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(member, BaseModel) for member in value)


def parameter_bytes(parameters: JsonObject) -> int:
    try:
        return len(json.dumps(parameters, default=lambda _: None, skipkeys=True))
    except (ValueError, RecursionError):
        return MAX_PARAMETER_BYTES + 1  # Prefect cannot store it either


class Parameters:
    """Each property is a parameter. Where they cannot be, the one parameter is `input`."""

    def __init__(self, workflow: Workflow[Any, Any]) -> None:
        document = workflow.document
        root = Catalog(document.schemas)[document.input.schema_id].json if document.input else {}
        schema = _FormSchema(root).of(root)
        properties = schema.get("properties")
        required = schema["required"] if isinstance(schema.get("required"), list) else []
        self.by_property = (
            isinstance(properties, dict)
            and bool(properties)
            and all(map(_can_be_parameter, properties))
            and all(name in properties for name in required)
            and not check_data_flow(document, properties).errors
        )
        if not self.by_property:
            properties = {WHOLE_INPUT: {"type": "object", **schema}}
            required = [WHOLE_INPUT] if required else []
        kind = (
            inspect.Parameter.KEYWORD_ONLY
            if self.by_property
            else inspect.Parameter.POSITIONAL_OR_KEYWORD
        )
        # The form is the one thing that every way of deploying a flow copies from it unchanged.
        pinned = {PIN_KEYWORD: workflow.pin}
        self.signature = _InputSignature(
            [
                inspect.Parameter(
                    name,
                    kind,
                    default=inspect.Parameter.empty if name in required else MISSING,
                    annotation=Annotated[Any, WithJsonSchema(_as_object(form) | pinned)],
                )
                for name, form in properties.items()
            ]
        )

    def input_from(self, args: tuple[Any, ...], kwargs: JsonObject) -> Any:
        given = {
            name: value.value if isinstance(value, LargeInput) else value
            for name, value in self.signature.bind_partial(*args, **kwargs).arguments.items()
            if value is not MISSING
        }
        return given if self.by_property else given.get(WHOLE_INPUT, {})

    def for_input(self, input: JsonObject) -> JsonObject:
        return input if self.by_property else {WHOLE_INPUT: input}


def deployed_pin(parameter_schema: JsonObject | None) -> str | None:
    """The pin that a deployment was made with."""
    forms = (parameter_schema or {}).get("properties", {}).values()
    return next((form[PIN_KEYWORD] for form in forms if PIN_KEYWORD in form), None)


def _can_be_parameter(name: str) -> bool:
    usable = name.isidentifier() and name.isascii() and not keyword.iskeyword(name)
    return usable and not name.startswith("_") and name not in _RESERVED


def _as_object(schema: Any) -> JsonObject:
    return schema if isinstance(schema, dict) else {}


class _FormSchema:
    """Prefect cannot take references, nor patterns that Python cannot read.

    What is left out here is still checked when the run starts.
    """

    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._room = _INLINED_REFERENCES

    def of(self, schema: Any, inside: frozenset[str] = frozenset()) -> Any:
        if isinstance(schema, list):
            return [self.of(member, inside) for member in schema]
        if not isinstance(schema, dict):
            return schema
        if isinstance(reference := schema.get("$ref"), str):
            self._room -= 1
            if reference in inside or self._room < 0:
                return {}
            schema, inside = dereferenced(schema, self._root), inside | {reference}
        return {
            key: {name: self.of(member, inside) for name, member in value.items()}
            if key == "properties" and isinstance(value, dict)
            else self.of(value, inside)
            for key, value in schema.items()
            if key not in ("definitions", "$schema", "$id", "$ref")
            and (key != "pattern" or _python_reads(value))
        }


def _python_reads(pattern: Any) -> bool:
    try:
        re.compile(pattern)
    except (re.error, TypeError):
        return False
    return True
