"""Turns each rule of the grammar into its syntax node, as the parser reduces it."""

from __future__ import annotations

import json
from typing import Any

from lark import Token, Transformer, v_args

from agentrun_core.document.values import MAX_SAFE_INTEGER
from agentrun_flowlang import syntax as s
from agentrun_flowlang.tokens import position_of


@v_args(inline=True)
class Builder(Transformer[Token, s.File]):
    def file(self, *parts: Any) -> s.File:
        return s.File(*parts)

    def pair(self, *parts: Any) -> tuple[Any, ...]:
        return parts

    declarations = after = tools = write = pair

    def use(self, profile: s.Literal, alias: s.Name) -> s.Use:
        return s.Use(profile, alias)

    def type_declaration(self, name: s.Name, *fields: Any) -> s.TypeDeclaration:
        return s.TypeDeclaration(name, fields)

    def limits(self, *entries: Any) -> s.Limits:
        return s.Limits(entries)

    def type(self, name: s.Name, *marks: str) -> s.WrittenType:
        return s.WrittenType(name.at, name.text, marks.count("["), "?" in marks)

    def block(self, *parts: Any) -> s.Block:
        return s.Block(parts[:-1], parts[-1])

    def together(self, word: Token, *stages: s.Stage) -> s.Together:
        return s.Together(position_of(word), stages)

    def let(self, name: s.Name, value: s.Value) -> s.Let:
        return s.Let(name.at, name, value)

    def require(self, word: Token, *parts: Any) -> s.Require:
        return s.Require(position_of(word), *parts)

    def stage(self, name: s.Name, *parts: Any) -> s.Stage:
        return s.Stage(name.at, name, *parts)

    def agent(
        self, word: Token, alias: s.Name, task: s.Literal, given: s.RecordOf | None, *rest: Any
    ) -> s.Agent:
        at = position_of(word)
        return s.Agent(at, alias, task, given or s.RecordOf(at, ()), *rest)

    def choice(self, word: Token, *parts: Any) -> s.Choice:
        return s.Choice(position_of(word), *parts)

    def each(self, word: Token, *parts: Any) -> s.Each:
        return s.Each(position_of(word), *parts)

    def retry(self, word: Token, attempts: s.Literal, *parts: Any) -> s.Retry:
        at = position_of(word)
        return s.Retry(at, attempts, s.Name(at, "previous"), *parts)

    def verify(self, word: Token, condition: s.Expression) -> s.Verify:
        return s.Verify(position_of(word), condition)

    def operation(self, first: s.Expression, *rest: Any) -> s.Operation:
        pairs = zip(map(self.name, rest[::2]), rest[1::2], strict=True)
        return s.Operation(first.at, first, tuple(pairs))

    def prefix(self, *parts: Any) -> s.Prefix:
        return s.Prefix(position_of(parts[0]), tuple(map(self.name, parts[:-1])), parts[-1])

    def access(self, base: s.Expression, *fields: s.Name) -> s.Expression:
        if isinstance(base, s.Access):
            return s.Access(base.at, base.base, (*base.fields, *fields))
        return s.Access(base.at, base, fields)

    def list_of(self, bracket: Token, *items: s.Expression) -> s.ListOf:
        return s.ListOf(position_of(bracket), items)

    def record(self, brace: Token, *fields: Any) -> s.RecordOf:
        return s.RecordOf(position_of(brace), fields)

    def call(self, function: s.Name, argument: s.Expression) -> s.Call:
        return s.Call(function.at, function, argument)

    def name(self, word: Token) -> s.Name:
        return s.Name(position_of(word), str(word))

    def literal(self, token: Token) -> s.Literal:
        value = json.loads(token)
        if type(value) is float and value.is_integer() and value <= MAX_SAFE_INTEGER:
            value = int(value)  # so that 2.0 and 2 give one pin
        return s.Literal(position_of(token), value)
