"""Expressions as the JavaScript of a `code` node."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable

from agentrun_flowlang import syntax as s
from agentrun_flowlang import type_system as t
from agentrun_flowlang.expressions import Expressions

_HELPERS = {
    "divisor": '(n) => { if (n === 0) throw new Error("division by zero"); return n; }',
    "finite": (
        '(n) => { if (!Number.isFinite(n)) throw new Error("a number overflowed"); return n; }'
    ),
    "present": (
        '(v) => { if (v === null) throw new Error("a required value is null"); return v; }'
    ),
    "same": (
        '(a, b) => a === b || (typeof a === "object" && typeof b === "object" && a !== null'
        " && b !== null && Object.keys(a).length === Object.keys(b).length"
        " && Object.keys(a).every((k) => same(a[k], b[k])))"
    ),
    "operands": "{}",
}
_SPELLINGS = {"and": "&&", "or": "||", "not": "!", "==": "===", "!=": "!=="}


def quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def object_of(members: Iterable[tuple[str, str]]) -> str:
    """Written plainly, `__proto__` would set the object's prototype."""
    written = (f"{f'[{quoted(k)}]' if k == '__proto__' else k}: {v}" for k, v in members)
    return f"{{{', '.join(written)}}}"


class Function:
    """The source of one function of the state, `s`."""

    def __init__(self, facts: Expressions, path_of: Callable[[s.Value], str | None]) -> None:
        self._facts = facts
        self._path_of = path_of
        self._helpers: set[str] = set()
        self._traces = False

    def returning(self, result: str) -> str:
        if not self._helpers:
            return f"(s) => ({result})"
        helpers = "".join(f"const {name} = {_HELPERS[name]}; " for name in sorted(self._helpers))
        return f"(s) => {{ {helpers}return {result}; }}"

    def traced(self, condition: s.Expression) -> tuple[str, str]:
        """A condition, and an object that holds the scalars it has read once it is evaluated."""
        self._traces = True
        code = self.expression(condition)
        self._traces = False
        self._helpers.add("operands")
        return code, "operands"

    def expression(self, node: s.Expression) -> str:
        """Code that can be an operand without further brackets."""
        code = self._untraced(node)
        if self._traces and (name := _operand_name(node)) and self._is_scalar(node):
            return f"(operands[{quoted(name)}] = {code})"
        return code

    def _untraced(self, node: s.Expression) -> str:
        match node:
            case s.Literal():
                return quoted(node.value)
            case s.Access() if not isinstance(node.base, s.Name):
                return f"({self.expression(node.base)}).{'.'.join(f.text for f in node.fields)}"
            case s.Name() | s.Access():
                read = f"s.{self._path_of(node)}"
                return self._helper("present", read) if node in self._facts.presumed else read
            case s.Call():
                return self._call(node)
            case s.ListOf():
                return f"[{', '.join(map(self.expression, node.items))}]"
            case s.RecordOf():
                return object_of([(name.text, self.expression(v)) for name, v in node.fields])
            case s.Prefix():
                operator = _spelt(node.operators[0]) * (len(node.operators) % 2)
                return f"({operator}{self.expression(node.operand)})"
            case s.Operation():
                return self._operation(node)

    def _call(self, node: s.Call) -> str:
        argument = self.expression(node.argument)
        if node.function.text != "len":
            return f"{argument}.{'every' if node.function.text == 'all' else 'some'}((x) => x)"
        if self._facts.types[node.argument] is t.TEXT:
            return f"[...{argument}].length"  # characters, and not UTF-16 units
        return f"{argument}.length"

    def _operation(self, node: s.Operation) -> str:
        type = self._facts.types[node]
        first, *operands = map(self.expression, node.operands)
        if isinstance(type, t.List):
            return f"[...{', ...'.join([first, *operands])}]"
        parts = [first]
        for (operator, operand), code in zip(node.rest, operands, strict=True):
            # Only the first comparison of a run can have anything but a bool on its left.
            is_first = operator is node.rest[0][0]
            if (
                is_first
                and operator.text in ("==", "!=")
                and not self._is_scalar(node.first, operand)
            ):
                parts = ["!" * (operator.text == "!=") + self._helper("same", first, code)]
            else:
                divides = operator.text == "/"
                parts += [_spelt(operator), self._helper("divisor", code) if divides else code]
        code = " ".join(parts)
        return self._helper("finite", code) if type is t.NUMBER else f"({code})"

    def _is_scalar(self, *nodes: s.Expression) -> bool:
        """Whether any of these is text, a number, a bool or null."""
        return any(isinstance(t.not_null(self._facts.types[node]), t.Scalar) for node in nodes)

    def _helper(self, name: str, *arguments: str) -> str:
        self._helpers.add(name)
        return f"{name}({', '.join(arguments)})"


def _spelt(operator: s.Name) -> str:
    return _SPELLINGS.get(operator.text, operator.text)


def _operand_name(node: s.Expression) -> str | None:
    """`a.b` or `len(a.b)`, as it is written."""
    if isinstance(node, s.Call):
        argument = _operand_name(node.argument)
        return argument and f"{node.function.text}({argument})"
    path = s.as_path(node)
    return path and ".".join([path[0].text, *path[1]])
