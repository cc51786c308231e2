"""The types of expressions."""

from __future__ import annotations

from collections.abc import Iterator

from agentrun_flowlang import syntax as s
from agentrun_flowlang import type_system as t
from agentrun_flowlang.bounds import MAX_INFERRED_DEPTH, MAX_INFERRED_SIZE
from agentrun_flowlang.declarations import distinct
from agentrun_flowlang.diagnostics import Source
from agentrun_flowlang.scopes import Path, Scope

_FUNCTIONS = ("len", "all", "any")
_LITERAL_TYPES = {str: t.TEXT, int: t.NUMBER, float: t.NUMBER, bool: t.BOOL}
_TEST_FOR_NULL = "test it first, with `if x != null { ... }` or `require x != null else ...`"


class Expressions:
    """Checks expressions, and keeps what lowering needs to know about them."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.types: dict[s.Expression, t.Type] = {}
        self.declarations: dict[s.Name, s.Name] = {}
        """For each use of a name, where it was declared."""
        self.read: set[s.Name] = set()
        self.read_whole: set[s.Name] = set()
        """The declarations that are used other than to take a field."""
        self.presumed: set[s.Expression] = set()
        """Reads that only a `require` keeps from being null."""

    def check(self, node: s.Expression, scope: Scope, wanted: t.Type | None = None) -> t.Type:
        match node:
            case s.Literal():
                type: t.Type = _LITERAL_TYPES.get(node.value.__class__, t.NULL)
            case s.Name() | s.Access():
                type = self._read(node, scope)
            case s.Call():
                type = self._call(node, scope)
            case s.ListOf():
                type = self._list(node, scope, wanted and t.not_null(wanted))
            case s.RecordOf():
                type = self._record(node, scope, wanted and t.not_null(wanted))
            case s.Prefix():
                type = self._prefix(node, scope)
            case s.Operation() if node.operator in ("and", "or"):
                type = self._logic(node, scope)
            case s.Operation():
                type = self.check(node.first, scope)
                for operator, operand in node.rest:
                    type = self._binary(operator, type, self.check(operand, scope))
        self.types[node] = type = self.settle(node, type, wanted)
        return type

    def settle(self, node: s.Node, type: t.Type, wanted: t.Type | None) -> t.Type:
        """The type, if it is within the limits and fits. Otherwise the fault is reported."""
        depth, size = t.extent_of(type)
        if depth > MAX_INFERRED_DEPTH or size > MAX_INFERRED_SIZE:
            limits = f"{MAX_INFERRED_DEPTH} levels or {MAX_INFERRED_SIZE:,} parts"
            message = f"the type of this value is past the limit of {limits}"
            self._source.report(node.at, message, "return it from a stage with a declared type")
        elif wanted and wanted is not t.NEVER and not t.fits(type, wanted):
            self._source.report(node.at, f"expected {wanted}, and found {type}", _fix(type, wanted))
        else:
            return type
        return t.NEVER

    def join(self, node: s.Node, left: t.Type, right: t.Type, what: str) -> t.Type:
        if joined := t.join(left, right):
            return joined
        message = f"{what} have different types: {left} and {right}"
        self._source.report(node.at, message, "give them one type; nothing is converted")
        return t.NEVER

    def present_if(self, node: s.Expression, outcome: bool) -> Iterator[Path]:
        """The paths that are not null when a checked condition has this outcome."""
        if isinstance(node, s.Prefix):
            yield from self.present_if(node.operand, outcome ^ bool(len(node.operators) % 2))
        elif isinstance(node, s.Operation) and node.operator == ("and" if outcome else "or"):
            for operand in node.operands:
                yield from self.present_if(operand, outcome)
        elif isinstance(node, s.Operation) and node.operator == ("!=" if outcome else "=="):
            sides = node.operands
            if len(sides) == 2 and any(isinstance(x, s.Literal) and x.value is None for x in sides):
                for name, fields in filter(None, map(s.as_path, sides)):
                    yield (self.declarations.get(name, name), *fields)

    def resolve(self, name: s.Name, scope: Scope) -> t.Type:
        binding = scope.names.get(name.text)
        if binding is None:
            fix = "declare it above this line, with `let` or `stage`"
            if name.text == "previous":
                fix = "use it inside a `retry` block"
            message = f'"{name.text}" is not defined here'
            self._source.report_unknown(name.at, message, name.text, scope.names, fix)
            return t.NEVER
        if stage := scope.hidden_from(binding):
            message = f'stage "{stage}" reads stage "{name.text}", and does not declare it'
            self._source.report(name.at, message, f"write `stage {stage} after {name.text}`")
        self.declarations[name] = binding.declaration
        self.read.add(binding.declaration)
        return binding.type

    def _read(self, node: s.Name | s.Access, scope: Scope) -> t.Type:
        base, fields = (node, ()) if isinstance(node, s.Name) else (node.base, node.fields)
        path: list[s.Name | str] = []
        if isinstance(base, s.Name):
            type = self.resolve(base, scope)
            path.append(declaration := self.declarations.get(base, base))
            if not fields:
                self.read_whole.add(declaration)
        else:
            type = self.check(base, scope)
        for field in (*fields, None):
            if isinstance(type, t.Nullable) and tuple(path) in scope.present:
                type = type.inner
                if scope.present[tuple(path)]:
                    self.presumed.add(node)
            if field:
                type = self._field(type, field)
                path.append(field.text)
        return type

    def _field(self, type: t.Type, field: s.Name) -> t.Type:
        message = f'{type} has no field "{field.text}"'
        if isinstance(type, t.Record):
            if field.text in type.fields:
                return type.fields[field.text]
            fix = f"its fields are: {t.listed(type.fields) or 'none'}"
            self._source.report_unknown(field.at, message, field.text, type.fields, fix)
        elif isinstance(type, t.Nullable):
            message = f'cannot read "{field.text}" from {type}, which may be null'
            self._source.report(field.at, message, _TEST_FOR_NULL)
        elif type is not t.NEVER:
            fix = "write len(...)" if field.text == "length" else "only a record has fields"
            self._source.report(field.at, message, fix)
        return t.NEVER

    def _call(self, node: s.Call, scope: Scope) -> t.Type:
        name = node.function.text
        if name in ("all", "any"):
            self.check(node.argument, scope, t.List(t.BOOL))
            return t.BOOL
        type = self.check(node.argument, scope)
        if name != "len":
            message, fix = f'there is no function "{name}"', f"use {t.listed(_FUNCTIONS)}"
            self._source.report_unknown(node.at, message, name, _FUNCTIONS, fix)
            return t.NEVER
        if not (isinstance(type, t.List) or t.fits(type, t.TEXT)):
            fix = _TEST_FOR_NULL if isinstance(type, t.Nullable) else "pass it a list or text"
            self._source.report(node.argument.at, f"{type} has no length", fix)
        return t.NUMBER

    def _list(self, node: s.ListOf, scope: Scope, wanted: t.Type | None) -> t.Type:
        item_wanted = wanted.item if isinstance(wanted, t.List) else None
        type: t.Type = t.NEVER
        for item in node.items:
            found = self.check(item, scope, item_wanted)
            type = item_wanted or self.join(item, type, found, "the items of this list")
        return t.List(type)

    def _record(self, node: s.RecordOf, scope: Scope, wanted: t.Type | None) -> t.Type:
        if not isinstance(wanted, t.Record) or wanted is t.VERIFICATION:
            typed = [(name, self.check(value, scope)) for name, value in node.fields]
            return t.Record(distinct(self._source, "field", typed))
        given = distinct(self._source, "field", node.fields)
        faults = len(self._source.faults)
        types = [self._field(wanted, name) for name, _ in node.fields]
        missing = t.listed(name for name in wanted.fields if name not in given)
        if missing and faults == len(self._source.faults):  # else it was probably just misspelt
            fix = "give every field; one that may be null needs `null`"
            self._source.report(node.at, f"this {wanted} lacks: {missing}", fix)
        for (_, value), type in zip(node.fields, types, strict=True):
            self.check(value, scope, type)
        return wanted

    def _prefix(self, node: s.Prefix, scope: Scope) -> t.Type:
        type = self.check(node.operand, scope)
        for operator in reversed(node.operators):
            wanted = t.BOOL if operator.text == "not" else t.NUMBER
            if not t.fits(type, wanted):
                fix = _fix(type, wanted)
                if wanted is t.BOOL and not isinstance(type, t.Nullable):
                    fix = "`not` binds tightest; put a comparison in brackets: not (a == b)"
                self._source.report(
                    operator.at, f"`{operator.text}` needs {wanted}, not {type}", fix
                )
                return t.NEVER
            type = wanted
        return type

    def _logic(self, node: s.Operation, scope: Scope) -> t.Type:
        scope = scope.inner()
        for operand in node.operands:
            self.check(operand, scope, t.BOOL)
            for path in self.present_if(operand, node.operator == "and"):
                scope.present[path] = False
        return t.BOOL

    def _binary(self, operator: s.Name, left: t.Type, right: t.Type) -> t.Type:
        symbol = operator.text
        if symbol in ("==", "!="):
            self.join(operator, left, right, f"the two sides of {symbol}")
            return t.BOOL
        both = t.join(left, right)
        result: t.Type | None
        if symbol in ("-", "*", "/"):
            takes, result = "two numbers", t.NUMBER if both in (t.NUMBER, t.NEVER) else None
        elif symbol == "+":
            adds = both in (t.NUMBER, t.TEXT, t.NEVER) or isinstance(both, t.List)
            takes, result = "two numbers, two texts or two lists", both if adds else None
        else:
            orders = both in (t.NUMBER, t.TEXT, t.NEVER)
            takes, result = "two numbers or two texts", t.BOOL if orders else None
        if result is None:
            fix = f"give it {takes}; nothing is converted"
            if isinstance(both, t.Nullable):
                fix = _TEST_FOR_NULL
            self._source.report(operator.at, f"{symbol} cannot take {left} and {right}", fix)
        return result or t.NEVER


def _fix(found: t.Type, wanted: t.Type) -> str:
    if isinstance(found, t.Nullable) and found.inner is not t.NEVER and t.fits(found.inner, wanted):
        return _TEST_FOR_NULL
    if t.not_null(wanted) is t.VERIFICATION:
        return "only `verify { pass when ... }` makes a Verification"
    if wanted is t.BOOL:
        return "read its `.passed`" if found is t.VERIFICATION else "write a comparison"
    if isinstance(found, t.Record) and isinstance(wanted, t.Record):
        return f"build it field by field; {wanted} has {t.listed(wanted.fields) or 'none'}"
    return f"give a value of type {wanted} here, or change the declared type"
