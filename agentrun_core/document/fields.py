"""The base model and the field types that nodes and predicates share."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasGenerator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError

from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.values import trim

_SNAKE_CASE_KEYS = frozenset(
    {"backoff_s", "budget_usd", "deadline_s", "expect_iters", "fail_when", "interval_s"}
    | {"max_turns"}
)
KIND_FIELDS = ("node", "via", "predicate")


def _document_key(field: str) -> str:
    return field if field in _SNAKE_CASE_KEYS else to_camel(field.removesuffix("_"))


class Model(BaseModel):
    """Part of a document. Python names are snake case; `as_` is the key `as`."""

    model_config = ConfigDict(
        strict=True,
        frozen=True,
        extra="ignore",  # the format tolerates unknown keys everywhere but on nodes
        defer_build=True,
        validate_by_name=True,
        alias_generator=AliasGenerator(
            validation_alias=_document_key, serialization_alias=_document_key
        ),
    )

    def __new__(cls, /, **fields: Any) -> Self:
        """Refuses a misspelt keyword. Parsing passes none, so documents keep their tolerance."""
        for name in fields:
            if name not in cls.model_fields and name not in cls.document_keys():
                hint = did_you_mean(name, cls.model_fields)
                raise TypeError(f'{cls.__name__} has no field "{name}"{hint}')
        return super().__new__(cls)

    @field_validator("*", mode="after")
    @classmethod
    def _refuse_null(cls, value: Any, info: ValidationInfo) -> Any:
        if value is None and cls.model_fields[str(info.field_name)].annotation is not Any:
            raise PydanticCustomError("null_type", "should be left out rather than null")
        return value

    @classmethod
    def document_keys(cls) -> list[str]:
        return [_document_key(field) for field in cls.model_fields]

    def written(self) -> dict[str, Any]:
        """The fields that were given, and those that name the kind, by their document keys."""
        return {
            _document_key(field): _whole(value)
            for field, value in self
            if field in self.model_fields_set or field in KIND_FIELDS
        }


def _rule(holds: Callable[[Any], object], message: str) -> AfterValidator:
    def check(value: Any) -> Any:
        if not holds(value):
            raise PydanticCustomError("rule", message)
        return value

    return AfterValidator(check)


def is_relative_path(path: str) -> bool:
    return bool(trim(path)) and not path.startswith("/") and ".." not in path.split("/")


def _whole(value: Any) -> Any:
    return int(value) if type(value) is float and value.is_integer() else value


NonEmpty = Annotated[str, _rule(bool, "should not be empty")]
NonBlank = Annotated[str, _rule(trim, "should not be blank")]
RelativePath = Annotated[
    str, _rule(is_relative_path, 'should be a relative path with no ".." segment')
]
EnvName = Annotated[
    str, _rule(re.compile(r"[A-Z_][A-Z0-9_]*").fullmatch, "should match [A-Z_][A-Z0-9_]*")
]
ImageToken = Annotated[
    NonBlank,
    _rule(
        re.compile(r'[^"\\\x00-\x1f\x7f]+').fullmatch,
        "should have no double quote, backslash or control character",
    ),
]
Scalar = Annotated[
    Any,
    _rule(lambda v: type(v) in (str, int, float, bool), "should be a string, number or boolean"),
    Field(json_schema_extra={"type": ["string", "number", "boolean"]}),
]
Number = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_whole)]
Object = dict[str, Any]


class ProviderFields(Model):
    """Who answers a question, and how."""

    provider: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_:.-]*$")] | None = None
    model: NonBlank | None = None
    evidence: Literal["off", "if_supported", "required"] | None = None
    timeout_ms: Annotated[int, Field(ge=1, le=120_000), BeforeValidator(_whole)] | None = None
    images: Annotated[dict[ImageToken, NonBlank], Field(min_length=1)] | None = None
