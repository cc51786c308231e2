"""At run time, between a run's JSON and the author's types.

These objects travel with a workflow, so each pickles as the type or function that it serves.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic_core import PydanticSerializationError

from agentrun_core.document.json_text import stringify
from agentrun_core.document.published_schema import PlainJsonSchema
from agentrun_core.document.schemas import MAX_PROBLEMS
from agentrun_core.document.values import JsonObject
from agentrun_core.errors import EffectFailure, WorkflowOutputInvalidError
from agentrun_core.host.tools import Conversion


class FunctionError(TypeError):
    """A function cannot be a step."""


class OutputDecoder:
    """Turns an output that fits its schema into the type that the schema came from."""

    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)

    def __call__(self, output: Any) -> Any:
        try:
            return self._adapter.validate_python(output, strict=False, by_alias=True)
        except ValidationError as cause:
            summary = "the output fits its schema, but not the Python type of that schema"
            error = WorkflowOutputInvalidError(summary, _problems(cause))
            error.stage = "output"
            raise error from None

    def __reduce__(self) -> tuple[Any, ...]:
        return OutputDecoder, (self._annotation,)


class AnnotatedTypes(Conversion):
    """Gives a function the types that it asks for, and turns its result into JSON."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fn = fn
        self._signature = signature_of(fn)
        self._arguments = _arguments_model(self._signature)

    def parameters(self) -> JsonObject:
        return self._arguments.model_json_schema(schema_generator=PlainJsonSchema)

    @cached_property
    def _result(self) -> TypeAdapter[Any]:
        return TypeAdapter(self._signature.return_annotation)

    def arguments(self, given: JsonObject) -> JsonObject:
        try:  # strictly, or the text "no" would become False
            typed = self._arguments.model_validate_json(stringify(given), strict=True)
        except ValidationError as error:
            message = f"its arguments do not fit the function: {'; '.join(_problems(error))}"
            raise EffectFailure(message, code="state_invalid", changed=False) from None
        return given | {
            str(field.alias): getattr(typed, name)
            for name, field in self._arguments.model_fields.items()
            if field.alias in given
        }

    def result(self, returned: Any) -> Any:
        # The call did happen, so what cannot be dumped is an invalid result and not a failure.
        with suppress(PydanticSerializationError):
            returned = self._result.dump_python(
                returned, mode="json", by_alias=True, exclude_unset=True, warnings=False
            )
        return super().result(returned)

    def __reduce__(self) -> tuple[Any, ...]:
        return AnnotatedTypes, (self._fn,)


def signature_of(fn: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(fn, eval_str=True)
    except (NameError, AttributeError, ValueError) as error:
        name = getattr(fn, "__name__", "a function")
        raise FunctionError(f"the annotations of {name} cannot be read: {error}") from None


def keyword_parameters(signature: inspect.Signature) -> dict[str, inspect.Parameter]:
    return {
        name: parameter
        for name, parameter in signature.parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }


def _arguments_model(signature: inspect.Signature) -> type[BaseModel]:
    """Its fields are numbered, since a parameter may have a name that a model reserves."""
    fields: JsonObject = {}
    for position, (name, parameter) in enumerate(keyword_parameters(signature).items()):
        annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
        optional: JsonObject = {}
        if parameter.default is not parameter.empty:
            optional = {"default_factory": type(None)}  # never read: the function has its own
        if _comes_from_json(annotation):
            fields[f"p{position}"] = annotation, Field(alias=name, **optional)
        elif not optional:
            raise FunctionError(f'the parameter "{name}" has a type that JSON cannot supply')
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    config = ConfigDict(extra="allow" if takes_any else "forbid")
    return create_model("Arguments", __config__=config, **fields)


def _comes_from_json(annotation: Any) -> bool:
    try:
        TypeAdapter(annotation).json_schema()
    except PydanticUserError:
        return False
    return True


def _problems(error: ValidationError) -> list[str]:
    """Where and why pydantic refused a value, without quoting it."""
    return [
        f"{'.'.join(map(str, detail['loc'])) or 'the value'}: {detail['msg']}"
        for detail in error.errors()[:MAX_PROBLEMS]
    ]
