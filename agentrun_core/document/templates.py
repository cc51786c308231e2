"""Placeholders, compiled once into functions of state."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from agentrun_core.document.json_text import stringify
from agentrun_core.document.paths import StatePath
from agentrun_core.document.values import ABSENT, JsonObject
from agentrun_core.errors import WorkflowStateError

PLACEHOLDER = re.compile(r"\{([A-Za-z0-9_.$]+)\}")
OPTIONAL_PLACEHOLDER = re.compile(r"\{([A-Za-z0-9_.$]+)\?\}")

Template = Callable[[JsonObject], Any]


def compile_strict(value: Any) -> Template:
    """A template in which an absent path is an error. Its result shares values with state."""
    if type(value) is dict:
        members = [(key, compile_strict(member)) for key, member in value.items()]
        return lambda state: {key: render(state) for key, render in members}
    if type(value) is list:
        elements = [compile_strict(member) for member in value]
        return lambda state: [render(state) for render in elements]
    if type(value) is not str:
        return lambda _: value
    if whole := PLACEHOLDER.fullmatch(value):
        return _required(whole[1])
    if optional := OPTIONAL_PLACEHOLDER.fullmatch(value):
        read = _reader(optional[1])
        return lambda state: None if (found := read(state)) is ABSENT else found
    return _joined(value, _required)


def compile_text(text: str) -> Callable[[JsonObject], str]:
    """A template for people to read, in which an absent or null path is shown as unset."""
    return _joined(text, _or_unset)


def as_text(value: Any) -> str:
    return value if type(value) is str else stringify(value)


def strings_in(value: Any) -> Iterator[str]:
    """Every string value, at any depth. Keys are not values."""
    if type(value) is str:
        yield value
    elif type(value) in (dict, list):
        for member in value.values() if type(value) is dict else value:
            yield from strings_in(member)


def required_paths(value: Any) -> list[str]:
    """The paths that a strict template cannot do without."""
    return [path for text in strings_in(value) for path in PLACEHOLDER.findall(text)]


def _joined(text: str, placeholder: Callable[[str], Template]) -> Callable[[JsonObject], str]:
    first, *rest = PLACEHOLDER.split(text)
    if not rest:
        return lambda _: text
    parts = [(placeholder(path), after) for path, after in zip(rest[::2], rest[1::2], strict=True)]
    return lambda state: first + "".join([as_text(read(state)) + after for read, after in parts])


def _reader(path: str) -> Template:
    read = StatePath(path).read
    if not path.startswith("state."):
        return read
    read_bare = StatePath(path.removeprefix("state.")).read
    # The bare path can be empty, and the whole state is the one value that later steps change.
    if path == "state.":
        return lambda state: dict(state) if (found := read(state)) is ABSENT else found
    return lambda state: read_bare(state) if (found := read(state)) is ABSENT else found


def _required(path: str) -> Template:
    read = _reader(path)

    def render(state: JsonObject) -> Any:
        value = read(state)
        if value is ABSENT:
            raise WorkflowStateError(
                f"state has nothing at {{{path}}}", reason="missing_interpolation", path=path
            )
        return value

    return render


def _or_unset(path: str) -> Template:
    read = _reader(path)
    unset = f"({path} unset)"
    return lambda state: unset if (found := read(state)) is ABSENT or found is None else found
