"""The one place that reads a user's file."""

from __future__ import annotations

import json
import os
import re
import sys
from pathlib import Path
from typing import Any, Final, NoReturn

from agentrun_core.document.values import MAX_DEPTH
from agentrun_core.errors import FileError

FilePath = str | os.PathLike[str]

MAX_FILE_BYTES: Final = 128 * 1024 * 1024
STANDARD_INPUT: Final = "-"

_STRING_OR_CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)')


def display_name(path: FilePath) -> str:
    return "standard input" if os.fspath(path) == STANDARD_INPUT else os.fspath(path)


def read_text(path: FilePath) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32. The path `-` is standard input."""
    name = display_name(path)
    try:
        if os.fspath(path) == STANDARD_INPUT:
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise FileError(f"cannot read {name}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise FileError(f"{name} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FileError(f"{name}, line {line}: this is not Unicode; save it as UTF-8") from None


def read_json(path: FilePath) -> Any:
    return parse_json(read_text(path), display_name(path))


def parse_json(text: str, name: str) -> Any:
    """Strict JSON. A fault is reported with its line and column."""

    def refuse_constant(constant: str) -> NoReturn:
        position = next(m.start() for m in _STRING_OR_CONSTANT.finditer(text) if m[1])
        raise json.JSONDecodeError(f"{constant} is not a JSON number", text, position)

    try:
        return json.loads(text, parse_constant=refuse_constant)
    except json.JSONDecodeError as error:
        where = f"{name}, line {error.lineno}, column {error.colno}"
        raise FileError(f"{where}: invalid JSON: {_explain(error)}") from None
    except RecursionError:
        raise FileError(f"{name} nests deeper than the limit of {MAX_DEPTH} levels") from None
    except ValueError:
        raise FileError(f"{name} holds a number with too many digits") from None


def _explain(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not before and not after:
        return "the file is empty"
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    if before.endswith(",") and after.startswith(("}", "]")):
        return "remove the trailing comma before this bracket"
    return error.msg
