"""Source text to a syntax tree, or to every syntax error that can be told apart."""

from __future__ import annotations

from functools import cache
from typing import cast

from lark import Lark, Token, UnexpectedToken
from lark.parsers.lalr_interactive_parser import InteractiveParser

from agentrun_flowlang import syntax as s
from agentrun_flowlang.building import Builder
from agentrun_flowlang.diagnostics import Source
from agentrun_flowlang.tokens import STRAY, classify, explain_stray, position_of

_END = "$END"
_FRAGMENT_STARTS = frozenset({"USE", "TYPE", "LIMITS", "STAGE", "LET", "REQUIRE", "RETURN"})
_CLAUSES = frozenset({"TASK", "INPUT", "TOOLS", "WRITE", "EXPECT"})
_VALUE_STARTS = frozenset({"AGENT", "IF", "PARALLEL", "RETRY", "VERIFY"})
_OPERATORS = frozenset({"OR", "AND", "COMPARISON", "PLUS", "MINUS", "MULTIPLICATION", "DOT"})
_DESCRIBED = {
    "NAME": "a name",
    "STRING": "a string",
    "NUMBER": "a number",
    _END: "the end of the file",
}


@cache
def _grammar() -> Lark:
    return Lark.open(
        "grammar.lark",
        rel_to=__file__,
        parser="lalr",
        lexer="basic",
        start=["file", "fragment"],
        transformer=Builder(),
    )


def parse(source: Source) -> s.File:
    """After a syntax error, the rest is parsed a step at a time, for its errors alone."""
    tokens, misused = classify(_grammar().lex(source.text), source)
    end = position_of(tokens[-1]) + len(tokens[-1]) if tokens else 0
    tokens.append(Token(_END, "", end))
    parser: InteractiveParser | None = _grammar().parse_interactive(start="file")
    recovering = False
    for index, token in enumerate(tokens):
        if parser:
            try:
                result = _feed(parser, token, misused)
            except UnexpectedToken:
                expected = parser.accepts()  # type: ignore[no-untyped-call]
                if token.type == STRAY or not (recovering and _END in expected):
                    _report(source, token, tokens[index - 1], expected)
                parser, recovering = None, True
                if "NAME" in expected:
                    continue  # a word here was probably meant as a name, and not to start a step
            else:
                if token.type == _END and not recovering:
                    return cast(s.File, result)
        if source.is_full:
            break
        if not parser and token.type in _FRAGMENT_STARTS and token not in misused:
            parser = _grammar().parse_interactive(start="fragment")
            parser.feed_token(token)
    raise source.error()


def _feed(parser: InteractiveParser, token: Token, misused: set[str]) -> object:
    if token in misused:
        choices = parser.choices()  # type: ignore[no-untyped-call]
        if token.type not in choices and "NAME" in choices:
            token = token.update(type="NAME")
    return parser.feed_token(token)


def _report(source: Source, token: Token, before: Token, expected: set[str]) -> None:
    if token.type == STRAY:
        source.report(*explain_stray(token))
        return
    found = _DESCRIBED[token.type] if token.type in (_END, "STRING") else f"`{token[:40]}`"
    wanted = _describe(expected)
    message = f"expected {wanted}, and found {found}"
    if fix := _known_fix(token, before, expected):
        source.report(position_of(token), message, fix)
    else:
        words = [name.lower() for name in sorted(expected) if _spelling(name).isalpha()]
        source.report_unknown(position_of(token), message, token, words, f"write {wanted} here")


def _known_fix(token: Token, before: Token, expected: set[str]) -> str | None:
    """The fixes for what people bring from other languages, or leave out."""
    if expected == {"WORKFLOW"} and token.type != "NAME":
        return "start with `workflow name(input: Input) -> Output {`"
    if token.type == _END and "RBRACE" in expected:
        return "add the missing `}`"
    if before == "," and token == "]":
        return "remove the comma before this bracket"
    if before == "[" and token == "]":
        return "write `none` in place of []"
    if before == "else" and token == "if":
        return "write `else { return if ... }`"
    if token.type in _VALUE_STARTS and "NULL" in expected:
        return f"`{token}` cannot be part of an expression; name its result with `let` first"
    if token == "}" and "RETURN" in expected:
        return "end the block with `return` and a value"
    if token == "=" and "COMPARISON" in expected:
        return "write == to compare; a name cannot be assigned again"
    if token == "[" and "DOT" in expected:
        return "there is no indexing; go through a list with `parallel x in list { ... }`"
    if expected == {"ELSE"}:
        return "add `else { return ... }`; an `if` always gives a value"
    if token.upper() in _CLAUSES and token.islower() and expected & _CLAUSES:
        return "order the clauses task, input, tools, write, expect; task and expect are required"
    if token.type in _FRAGMENT_STARTS - {"USE", "TYPE", "LIMITS"} and "RBRACE" in expected:
        return "add the missing `}`; nothing can follow a block's `return`"
    if token.type != "NAME" and token.isalpha() and expected == {"NAME"}:
        return f'"{token}" is a reserved word; write a name here'
    return None


def _describe(expected: set[str]) -> str:
    if "NULL" in expected:
        return "a value"
    if "DOT" in expected:  # an expression could go on, in too many ways to list
        expected = expected - _OPERATORS - {"LPAR"}
    *others, last = sorted(_DESCRIBED.get(name) or f"`{_spelling(name)}`" for name in expected)
    return f"{', '.join(others)} or {last}" if others else last


def _spelling(terminal: str) -> str:
    return "" if terminal == _END else str(_grammar().get_terminal(terminal).pattern.value)
