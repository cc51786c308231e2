"""A parsed program. Nodes compare by identity, so later passes can key what they learn on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Node:
    at: int
    """Its offset in the source."""


@dataclass(frozen=True, eq=False)
class Name(Node):
    text: str


@dataclass(frozen=True, eq=False)
class Literal(Node):
    value: str | float | bool | None


@dataclass(frozen=True, eq=False)
class Access(Node):
    base: Expression
    fields: Sequence[Name]


@dataclass(frozen=True, eq=False)
class Call(Node):
    function: Name
    argument: Expression


@dataclass(frozen=True, eq=False)
class ListOf(Node):
    items: Sequence[Expression]


@dataclass(frozen=True, eq=False)
class RecordOf(Node):
    fields: Sequence[tuple[Name, Expression]]


@dataclass(frozen=True, eq=False)
class Prefix(Node):
    operators: Sequence[Name]
    operand: Expression


@dataclass(frozen=True, eq=False)
class Operation(Node):
    """Operands with operators of one precedence between them, applied from the left."""

    first: Expression
    rest: Sequence[tuple[Name, Expression]]

    @property
    def operator(self) -> str:
        """The first operator, which tells the precedence."""
        return self.rest[0][0].text

    @property
    def operands(self) -> list[Expression]:
        return [self.first, *(operand for _, operand in self.rest)]


Expression = Name | Literal | Access | Call | ListOf | RecordOf | Prefix | Operation


@dataclass(frozen=True, eq=False)
class WrittenType(Node):
    name: str
    list_levels: int
    nullable: bool


@dataclass(frozen=True, eq=False)
class Agent(Node):
    alias: Name
    task: Literal
    input: RecordOf
    tools: Sequence[Literal]
    write: Sequence[Literal]
    expect: WrittenType


@dataclass(frozen=True, eq=False)
class Choice(Node):
    condition: Expression
    then: Block
    otherwise: Block


@dataclass(frozen=True, eq=False)
class Each(Node):
    name: Name
    items: Expression
    body: Block


@dataclass(frozen=True, eq=False)
class Retry(Node):
    attempts: Literal
    previous: Name
    """The binding that the block gets without declaring it."""
    body: Block
    until: Expression


@dataclass(frozen=True, eq=False)
class Verify(Node):
    condition: Expression


Value = Agent | Choice | Each | Retry | Verify | Expression


@dataclass(frozen=True, eq=False)
class Stage(Node):
    name: Name
    after: Sequence[Name]
    type: WrittenType
    body: Block


@dataclass(frozen=True, eq=False)
class Together(Node):
    stages: Sequence[Stage]


@dataclass(frozen=True, eq=False)
class Let(Node):
    name: Name
    value: Value


@dataclass(frozen=True, eq=False)
class Require(Node):
    condition: Expression
    message: Literal


Step = Stage | Together | Let | Require


@dataclass(frozen=True, eq=False)
class Block:
    steps: Sequence[Step]
    result: Value


@dataclass(frozen=True, eq=False)
class Use:
    profile: Literal
    alias: Name


@dataclass(frozen=True, eq=False)
class TypeDeclaration:
    name: Name
    fields: Sequence[tuple[Name, WrittenType]]


@dataclass(frozen=True, eq=False)
class Limits:
    entries: Sequence[tuple[Name, Literal]]


@dataclass(frozen=True, eq=False)
class File:
    name: Name
    parameter: Name
    input: WrittenType
    output: WrittenType
    declarations: Sequence[Use | TypeDeclaration | Limits]
    pipeline: Block


def as_path(value: Value) -> tuple[Name, list[str]] | None:
    """The binding and the fields of `a.b.c`. Any other value gives None."""
    if isinstance(value, Name):
        return value, []
    if isinstance(value, Access) and isinstance(value.base, Name):
        return value.base, [field.text for field in value.fields]
    return None
