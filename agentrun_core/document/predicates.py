"""The predicate models."""

from __future__ import annotations

from typing import Annotated, Literal, get_args

from pydantic import Field

from agentrun_core.document.fields import (
    Model,
    NonBlank,
    NonEmpty,
    Number,
    Object,
    ProviderFields,
    Scalar,
)


class FieldEquals(Model):
    """Holds when the value is strictly equal to `value`."""

    predicate: Literal["field_equals"] = "field_equals"
    path: str
    value: Scalar


class FieldTrue(Model):
    """Holds when the value is exactly true."""

    predicate: Literal["field_true"] = "field_true"
    path: str


class In(Model):
    """Holds when the value is one of `values`."""

    predicate: Literal["in"] = "in"
    path: str
    values: Annotated[list[Scalar], Field(min_length=1)]


class CountGte(Model):
    """Holds when a list's length, or a number, is at least `n`."""

    predicate: Literal["count_gte"] = "count_gte"
    path: str
    n: float


class Gte(Model):
    """Holds when the value is a number of at least `n`."""

    predicate: Literal["gte"] = "gte"
    path: str
    n: Number


class Lt(Model):
    """Holds when the value is a number below `n`."""

    predicate: Literal["lt"] = "lt"
    path: str
    n: Number


class Empty(Model):
    """Holds for an empty list or string, null, or no value."""

    predicate: Literal["empty"] = "empty"
    path: str


class NoNewItems(Model):
    """Holds for an empty list, or for anything that JavaScript calls falsy."""

    predicate: Literal["no_new_items"] = "no_new_items"
    key: str


class FieldType(Model):
    """Holds when the value has this JSON type."""

    predicate: Literal["field_type"] = "field_type"
    path: str
    type: Literal["number", "string", "boolean", "array", "object", "null"]


class Not(Model):
    """Holds when `of` does not."""

    predicate: Literal["not"] = "not"
    of: Mechanical


class QuoteMissing(Model):
    """Holds when a quote is found in none of the pages."""

    predicate: Literal["quote_missing"] = "quote_missing"
    path: NonEmpty
    field: NonEmpty | None = None
    pages: Annotated[list[NonEmpty], Field(min_length=1)]


class AskCriteria(Model):
    true: str | None = None
    false: str | None = None


class Ask(ProviderFields):
    """Holds when a judge answers yes with a probability of at least `gte`."""

    predicate: Literal["ask"] = "ask"
    instructions: NonBlank
    state: Object | None = None
    criteria: AskCriteria | None = None
    gte: Annotated[float, Field(gt=0.5, le=1)] = 0.6


_Mechanical = (
    FieldEquals
    | FieldTrue
    | In
    | CountGte
    | Gte
    | Lt
    | Empty
    | NoNewItems
    | FieldType
    | Not
    | QuoteMissing
)
Mechanical = Annotated[_Mechanical, Field(discriminator="predicate")]
Predicate = Annotated[_Mechanical | Ask, Field(discriminator="predicate")]

PREDICATE_MODELS: dict[str, type[Model]] = {
    model.model_fields["predicate"].default: model for model in (*get_args(_Mechanical), Ask)
}


def innermost(predicate: Predicate) -> Predicate:
    while isinstance(predicate, Not):
        predicate = predicate.of
    return predicate


def paths_read(predicate: Predicate) -> list[str]:
    """The paths that a mechanical predicate reads."""
    match innermost(predicate):
        case Ask() | Not():
            return []
        case NoNewItems(key=key):
            return [key]
        case QuoteMissing(path=path, pages=pages):
            return [path, *pages]
        case other:
            return [other.path]
