"""Generates well-typed `.flow` programs, each with a direct evaluation in Python.

A piece of a program is its text, and a function from the names in scope to its value. A type is
its spelling. The generator shares no code with the compiler.
"""

import itertools
import json
import math
import operator
from dataclasses import dataclass

from support.flows import program

RECORDS = {
    "Pair": {"__proto__": "number", "constructor": "text?"},
    "Box": {"and": "bool", "return": "Pair[]", "length": "number"},
}
TYPES = ["number", "text", "bool", "number[]", "bool[]", "text?", "Pair", "Pair[]", "Box", "Box?"]
FIELD_NAMES = ["a", "state", "until", "result", "item", "item_index", "__proto__", "then"]
BINDING_NAMES = ["x", "item", "state", "a", "s", "same", "condition", "__proto__", "len", "text"]
TEXTS = ["", "a", "{a}", "{item}", "{a?}", '"); x("', "${s}`", "\\", "é😀", "\n\u2028\0", "// no"]
NUMBERS = [0, 1, 2, 7, 0.1, 2.5, 1e200]
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
OR, AND, COMPARISON, SUM, PRODUCT, UNARY, ATOM = range(7)


class Stopped(Exception):
    """The run ends as an escalation or with an arithmetic error."""


@dataclass
class Piece:
    text: str
    value: object
    level: int = ATOM

    def at(self, level):
        return self.text if self.level >= level else f"({self.text})"


def echo(request):
    """The agent that generated programs expect."""
    return request.state["value"]


def calculate(symbol, left, right):
    if symbol == "/" and right == 0:
        raise Stopped
    if not math.isfinite(result := ARITHMETIC[symbol](float(left), float(right))):
        raise Stopped
    return result


class Generator:
    """A scope maps each name to its type, and to whether it is a stage."""

    def __init__(self, random):
        self.random = random
        self.pick = random.choice
        self.serial = itertools.count()

    def workflow(self):
        """The source, an input, and a function that gives the output."""
        fields = {name: self.pick(TYPES) for name in self.random.sample(FIELD_NAMES, 2)}
        self.records = {**RECORDS, "In": fields}
        returns = self.pick(TYPES)
        body, _ = self.block(returns, {"input": ("In", False)}, 3, {"input"})
        types = " ".join(f"type {name} {{ {self.written(f)} }}" for name, f in RECORDS.items())
        given = self.constant("In")
        source = program(body.text, returns, self.written(fields), types)
        return source, given, lambda: body.value({"input": given})

    def written(self, fields):
        return self.pick([", ", " "]).join(f"{name}: {text}" for name, text in fields.items())

    def constant(self, type):
        if type.endswith("?"):
            return self.pick([None, self.constant(type[:-1])])
        if type.endswith("[]"):
            return [self.constant(type[:-2]) for _ in range(self.random.randrange(3))]
        if type in self.records:
            return {name: self.constant(field) for name, field in self.records[type].items()}
        return self.pick({"number": NUMBERS, "text": TEXTS, "bool": [True, False]}[type])

    def name(self, taken):
        name = self.pick(BINDING_NAMES)
        taken.add(name := f"{name}_{next(self.serial)}" if name in taken else name)
        return name

    def block(self, type, scope, depth, taken=()):
        """Its value also binds its names in the mapping that it is given."""
        scope, taken = dict(scope), set(taken)
        steps = [self.step(scope, depth, taken) for _ in range(self.random.randrange(depth + 1))]
        result = self.value(type, scope, depth)

        def value(names):
            for step in steps:
                step.value(names)
            return result.value(names)

        text = "".join(f"{step.text}\n" for step in steps)
        return Piece(f"{text}return {result.text}", value), scope

    def step(self, scope, depth, taken):
        kind = self.pick(["let", "let", "let", "stage", "stage", "parallel", "require"])
        if kind == "require":
            holds = self.expression("bool", scope, 1)
            waived = self.pick([False, True, True])

            def require(names):
                if not (holds.value(names) or waived):
                    raise Stopped

            return Piece(f'require {holds.text} or {json.dumps(waived)} else "{{a}}"', require)
        made = []
        for _ in range(2 if kind == "parallel" else 1):
            name, type = self.name(taken), self.pick(TYPES)
            if kind == "let":
                piece = self.value(type, scope, depth)
                made.append((name, type, f"let {name} = {piece.text}", piece))
                continue
            after = [n for n, (_, is_stage) in scope.items() if is_stage and self.pick([0, 1, 1])]
            seen = {n: entry for n, entry in scope.items() if n in after or not entry[1]}
            piece, _ = self.block(type, seen, depth - 1)
            head = f"stage {name}{' after ' if after else ''}{', '.join(after)} -> {type}"
            made.append((name, type, f"{head} {{ {piece.text} }}", piece))
        scope.update({name: (type, kind != "let") for name, type, _, _ in made})
        text = "\n".join(text for _, _, text, _ in made)
        return Piece(
            f"parallel {{ {text} }}" if kind == "parallel" else text,
            lambda names: names.update({n: piece.value(dict(names)) for n, _, _, piece in made}),
        )

    def value(self, type, scope, depth):
        kind = self.pick(["if", "each", "retry", "agent", "plain"]) if depth else "plain"
        if kind == "if":
            test = self.expression("bool", scope, 2)
            (yes, _), (no, _) = (self.block(type, scope, depth - 1) for _ in range(2))
            return Piece(
                f"if {test.text} {{ {yes.text} }} else {{ {no.text} }}",
                lambda names: (yes if test.value(names) else no).value(dict(names)),
            )
        if kind == "each" and type.endswith("[]"):
            name, item = self.name(set()), self.pick(["number", "Pair"])
            items = self.expression(f"{item}[]", scope, 1)
            body, _ = self.block(type[:-2], {**scope, name: (item, False)}, depth - 1, {name})
            return Piece(
                f"parallel {name} in {items.text} {{ {body.text} }}",
                lambda names: [body.value({**names, name: x}) for x in items.value(names)],
            )
        if kind == "retry":
            return self.retry(type, scope, depth)
        piece = self.expression(type, scope, 3)
        if kind == "agent":
            text = f'agent(bot) {{ task "Echo" input {{ value: {piece.text} }} expect {type} }}'
            return Piece(text, piece.value)
        return piece

    def retry(self, type, scope, depth):
        outer = {**scope, "previous": (f"{type.removesuffix('?')}?", False)}
        body, inner = self.block(type, outer, depth - 1, {"previous"})
        until = self.expression("bool", inner, 1)
        again = self.pick([False, True])

        def value(names):
            last = None
            for _ in range(3):
                attempt = {**names, "previous": last}
                last = body.value(attempt)
                if until.value(attempt) or (attempt["previous"] is not None if again else True):
                    return last
            raise Stopped

        otherwise = "previous != null" if again else "true"
        return Piece(f"retry 3 {{ {body.text} }} until {until.text} or {otherwise}", value)

    def reads(self, type, scope):
        pending = [
            (name, found, lambda names, n=name: names[n]) for name, (found, _) in scope.items()
        ]
        for text, found, read in pending:
            if found == type:
                yield Piece(text, read)
            for name, field in self.records.get(found, {}).items():
                pending.append((f"{text}.{name}", field, lambda v, r=read, n=name: r(v)[n]))

    def expression(self, type, scope, depth):
        def part(type):
            return self.expression(type, scope, max(0, depth - 1))

        if (reads := list(self.reads(type, scope))) and self.random.random() < 0.7 / (depth + 1):
            return self.pick(reads)
        if type.endswith("?"):
            return self.pick([Piece("null", lambda _: None), part(type[:-1])])
        if type in self.records:
            fields = {name: part(field) for name, field in self.records[type].items()}
            text = self.written({name: piece.text for name, piece in fields.items()})
            return Piece(f"{{ {text} }}", lambda v: {n: p.value(v) for n, p in fields.items()})
        if depth and (type == "text" or type.endswith("[]")) and self.pick([0, 0, 1]):
            return binary("+", SUM, part(type), part(type), operator.add)
        if type.endswith("[]"):
            items = [part(type[:-2]) for _ in range(self.random.randrange(3))]
            text = ", ".join(item.text for item in items)
            return Piece(f"[{text}]", lambda names: [item.value(names) for item in items])
        if depth and type != "text":
            return self.number(part) if type == "number" else self.condition(part)
        constant = self.constant(type)
        return Piece(json.dumps(constant, ensure_ascii=self.pick([0, 1])), lambda _: constant)

    def number(self, part):
        symbol = self.pick([*ARITHMETIC, "len", "negate"])
        if symbol == "len":
            return call("len", part(self.pick(["text", "Pair[]"])), len)
        if symbol == "negate":
            return prefix("-", part("number"), operator.neg)
        level = SUM if symbol in "+-" else PRODUCT
        sides = part("number"), part("number")
        return binary(symbol, level, *sides, lambda a, b: calculate(symbol, a, b))

    def condition(self, part):
        symbol = self.pick([*ORDERINGS, "==", "!=", "==", "and", "or", "not", "all", "any"])
        if symbol in ORDERINGS:
            return binary(symbol, COMPARISON, part("number"), part("number"), ORDERINGS[symbol])
        if symbol in ("==", "!="):
            left = part(type := self.pick(TYPES))
            test = operator.eq if symbol == "==" else operator.ne
            return binary(symbol, COMPARISON, left, self.pick([left, part(type)]), test)
        if symbol in ("all", "any"):
            return call(symbol, part("bool[]"), all if symbol == "all" else any)
        if symbol == "not":
            return prefix("not ", part("bool"), operator.not_)
        left, right = part("bool"), part("bool")
        level, decide = (AND, all) if symbol == "and" else (OR, any)
        text = f"{left.at(level)} {symbol} {right.at(level + 1)}"
        return Piece(text, lambda names: decide(p.value(names) for p in (left, right)), level)


def binary(symbol, level, left, right, function):
    text = f"{left.at(level)} {symbol} {right.at(level + 1)}"
    return Piece(text, lambda names: function(left.value(names), right.value(names)), level)


def prefix(symbol, operand, function):
    return Piece(symbol + operand.at(UNARY), lambda names: function(operand.value(names)), UNARY)


def call(name, argument, function):
    return Piece(f"{name}({argument.text})", lambda names: function(argument.value(names)))
