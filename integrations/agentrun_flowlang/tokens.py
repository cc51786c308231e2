"""What the grammar cannot say about a token: which words are names, and which tokens are faulty."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections.abc import Iterable

from lark import Token

from agentrun_core.document.values import MAX_SAFE_INTEGER
from agentrun_flowlang.bounds import MAX_NAME_CHARACTERS, MAX_NESTING
from agentrun_flowlang.diagnostics import Fault, Source

STRAY = "STRAY"
"""The type of a token that no rule takes."""

# A word is being declared if it stands between one of these tokens and one of its followers.
_DECLARED_BETWEEN = {
    "let": ("=",),
    "stage": ("after", "->"),
    "parallel": ("in",),
    "type": ("{",),
    "workflow": ("(",),
    "as": ("use", "type", "limits", "pipeline"),
}
_PARAMETER_INDEX = 3

_INSTEAD_OF = {
    (";",): "remove it; nothing ends a step",
    ("&&", "&"): "write `and`",
    ("||", "|"): "write `or`",
    ("!", "!=="): "write `not`, or `!=` to compare",
    ("#", "/*"): "start a comment with //",
    (
        "'",
        "`",
        "\u2018",
        "\u2019",
        "\u201c",
        "\u201d",
    ): 'put text in straight double quotes: "text"',
}


def position_of(token: Token) -> int:
    return token.start_pos or 0


def classify(lexed: Iterable[Token], source: Source) -> tuple[list[Token], set[str]]:
    """The tokens for the parser, and the reserved words that were declared as names."""
    tokens = _within_nesting(lexed, source)
    misused: set[str] = set()
    texts = ["", "", *tokens, ""]
    for index, token in enumerate(tokens):
        earlier, before, _, after = texts[index : index + 4]
        if token.type in ("NAME", "STRING", "NUMBER", STRAY):
            if _fault_in(token):
                token.type = STRAY
        elif token == "input":
            if not (earlier == "task" and before.startswith('"')):
                token.type = "NAME"
        elif token.isalpha():
            declared = after in _DECLARED_BETWEEN.get(before, ()) and earlier != "."
            if declared or (index == _PARAMETER_INDEX and after == ":"):
                message = f'"{token}" is a reserved word, and cannot be a name'
                source.report(position_of(token), message, f'rename it, say to "{token}_value"')
                misused.add(str(token))
            if declared or before == "." or after == ":":
                token.type = "NAME"
    return tokens, misused


def _within_nesting(lexed: Iterable[Token], source: Source) -> list[Token]:
    tokens, depth = [], 0
    for token in lexed:
        tokens.append(token)
        if token.value in ("{", "[", "("):
            depth += 1
        elif token.value in ("}", "]", ")"):
            depth = max(0, depth - 1)
        if depth > MAX_NESTING:
            message = f"brackets nest deeper than the limit of {MAX_NESTING}"
            fix = "close any that were left open, or move the inner part to a `let` further out"
            raise source.fatal(position_of(token), message, fix)
    return tokens


def explain_stray(token: Token) -> Fault:
    if fault := _fault_in(token):
        return fault
    fix = next((fix for texts, fix in _INSTEAD_OF.items() if token in texts), "remove it")
    shown = f"`{token}`"
    if not (token.isascii() and token.isprintable()):
        shown = f"U+{ord(token[0]):04X} {unicodedata.name(token[0], '')}".rstrip()
    return Fault(position_of(token), f"{shown} is not part of the language", fix)


def _fault_in(token: Token) -> Fault | None:
    at, first = position_of(token), token[0]
    if first == '"':
        return _fault_in_string(token, at)
    if first in "0123456789":
        return _fault_in_number(token, at)
    if not (first.isalnum() or first == "_"):
        return None
    if not token.isascii():
        return Fault(at, "this name is not ASCII", "use only A to Z, a to z, digits and _")
    if len(token) > MAX_NAME_CHARACTERS:
        message = f"this name is longer than the limit of {MAX_NAME_CHARACTERS} characters"
        return Fault(at, message, "shorten it")
    return None


def _fault_in_string(text: str, at: int) -> Fault | None:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated"):
            return Fault(at, "this string does not end", 'close it with " on the same line')
        if "escape" in error.msg:
            fix = r"write \\ for a backslash; the escapes are JSON's, such as \n and \u00e9"
            return Fault(at + error.pos, "this is not an escape", fix)
        fix = f"write it as {json.dumps(text[error.pos])[1:-1]}"
        return Fault(at + error.pos, "a string cannot hold a control character", fix)
    if re.search("[\ud800-\udfff]", value):
        return Fault(at, "this string holds half of a surrogate pair", "write the whole character")
    return None


def _fault_in_number(text: str, at: int) -> Fault | None:
    if not re.fullmatch(r"(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?", text):
        return Fault(at, "this is not a number", "write it as in JSON: 12, 0.5 or 1e6")
    value = float(text)
    if math.isinf(value) or (text.isdigit() and value > MAX_SAFE_INTEGER):
        fix = f"keep whole numbers within {MAX_SAFE_INTEGER}, and write an id as text"
        return Fault(at, "this number is too large to hold exactly", fix)
    return None
