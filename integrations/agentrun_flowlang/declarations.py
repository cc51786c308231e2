"""Checks what stands before the pipeline: types, agents and limits."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeVar

from agentrun_core.document.values import trim
from agentrun_core.host.limits import DOCUMENT_LIMITS, Limits
from agentrun_flowlang import syntax as s
from agentrun_flowlang import type_system as t
from agentrun_flowlang.bounds import MAX_LIST_LEVELS, MAX_TYPES
from agentrun_flowlang.diagnostics import Source

T = TypeVar("T")

_FOREIGN_TYPES = {
    **dict.fromkeys(("string", "str"), "text"),
    **dict.fromkeys(("int", "integer", "float"), "number"),
    "boolean": "bool",
}


def distinct(source: Source, what: str, pairs: Iterable[tuple[s.Name, T]]) -> dict[str, T]:
    found: dict[str, T] = {}
    for name, value in pairs:
        if name.text in found:
            source.report(name.at, f'the {what} "{name.text}" is given twice', "keep only one")
        found.setdefault(name.text, value)
    return found


def require_text(source: Source, literal: s.Literal, what: str) -> None:
    if not trim(str(literal.value)):
        source.report(literal.at, f"{what} is blank", "write it between the quotes")


class Declarations:
    def __init__(self, file: s.File, source: Source) -> None:
        self._source = source
        self._holds_verdict = cache(lambda type: t.VERIFICATION in t.records_in(type))
        self.records: dict[str, t.Record] = {}
        self._declare_types([d for d in file.declarations if isinstance(d, s.TypeDeclaration)])

        uses = [d for d in file.declarations if isinstance(d, s.Use)]
        for use in uses:
            require_text(source, use.profile, "the agent's name")
        self.profiles = distinct(source, "agent", ((u.alias, u.profile.value) for u in uses))

        limits = [e for d in file.declarations if isinstance(d, s.Limits) for e in d.entries]
        for name, number in limits:
            self._check_limit(name, number)
        self.limits = distinct(source, "limit", ((name, n.value) for name, n in limits))

        self.input = self.untrusted(file.input, "the input")
        if not (isinstance(self.input, t.Record) or self.input is t.NEVER):
            fix = f"declare `type Input {{ value: {self.input} }}`, and take an Input"
            source.report(file.input.at, f"the parameter should be a record, not {self.input}", fix)
        self.output = self.resolve(file.output)

    def untrusted(self, written: s.WrittenType, supplier: str) -> t.Type:
        """The type of a value that comes from outside the program."""
        type = self.resolve(written)
        if self._holds_verdict(type):
            holds = "" if written.name == "Verification" else f", which {written.name} holds"
            self._source.report(
                written.at,
                f"{supplier} cannot supply a Verification{holds}",
                "take the facts as plain fields, and judge them with `verify { pass when ... }`",
            )
        return type

    def resolve(self, written: s.WrittenType) -> t.Type:
        """An unknown type is reported, and gives NEVER."""
        name = written.name
        type = t.BUILT_IN.get(name) or self.records.get(name)
        if type is None:
            meant = _FOREIGN_TYPES.get(name.lower(), name)
            known, fix = [*t.BUILT_IN, *self.records], f"declare it: `type {name} {{ ... }}`"
            self._source.report_unknown(written.at, f'there is no type "{name}"', meant, known, fix)
            return t.NEVER
        if written.list_levels > MAX_LIST_LEVELS:
            message = f"this type nests lists deeper than the limit of {MAX_LIST_LEVELS}"
            self._source.report(written.at, message, "put the inner lists in a record")
            return t.NEVER
        for _ in range(written.list_levels):
            type = t.List(type)
        return t.Nullable(type) if written.nullable else type

    def _declare_types(self, declarations: list[s.TypeDeclaration]) -> None:
        source = self._source
        if len(declarations) > MAX_TYPES:
            message = f"there are more types than the limit of {MAX_TYPES}"
            raise source.fatal(declarations[MAX_TYPES].name.at, message, "split the workflow")
        declared = distinct(source, "type", ((d.name, d) for d in declarations))
        for name, declaration in declared.items():
            if name in t.BUILT_IN or name == "__proto__":
                source.report(declaration.name.at, f'the name "{name}" is built in', "rename it")
            else:
                self.records[name] = t.Record(name=name)
        for name, record in self.records.items():
            fields = ((field, self.resolve(written)) for field, written in declared[name].fields)
            record.fields.update(distinct(source, "field", fields))
        always_holds = {
            name: [str(type) for type in record.fields.values() if isinstance(type, t.Record)]
            for name, record in self.records.items()
        }
        try:
            TopologicalSorter(always_holds).prepare()
        except CycleError as error:
            name = error.args[1][0]
            message = f"every {name} holds another {name}, so none can exist"
            source.report(declared[name].name.at, message, f"make the field {name}? or {name}[]")

    def _check_limit(self, name: s.Name, number: s.Literal) -> None:
        if name.text not in DOCUMENT_LIMITS:
            message, fix = f'there is no limit "{name.text}"', f"use {t.listed(DOCUMENT_LIMITS)}"
            self._source.report_unknown(name.at, message, name.text, DOCUMENT_LIMITS, fix)
            return
        setting: dict[str, Any] = {name.text: number.value}
        try:
            Limits(**setting)
        except ValueError as error:
            fix = "change it, or leave it out to take the host's limit"
            self._source.report(number.at, str(error).removeprefix("Limits."), fix)
