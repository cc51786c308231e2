"""JSON values, with JavaScript's rules where Python's differ."""

from __future__ import annotations

import enum
import gc
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Final, TypeVar, cast

from pydantic import BaseModel

JsonObject = dict[str, Any]
T = TypeVar("T")


class Absent(enum.Enum):
    ABSENT = enum.auto()


ABSENT: Final = Absent.ABSENT
"""No value at all, which differs from null."""

MAX_SAFE_INTEGER: Final = 2**53 - 1
MAX_DEPTH: Final = 128
MAX_VALUES: Final = 5_000_000
MAX_CHARACTERS: Final = 128 * 1024 * 1024
_MAX_INTEGER_BITS: Final = 4096

_WHITESPACE: Final = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)
"""What JavaScript's `trim` removes."""
_SPACES = re.compile(f"[{_WHITESPACE}]+")


def trim(text: str) -> str:
    return text.strip(_WHITESPACE)


def single_spaced(text: str) -> str:
    return _SPACES.sub(" ", text).strip(" ")


def is_number(value: object) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def json_type(value: object) -> str:
    """The value's JSON type, or "absent"."""
    return _TYPE_NAMES.get(type(value), "absent")


_TYPE_NAMES: Final = {
    dict: "object",
    list: "array",
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    type(None): "null",
}


def equal(left: Any, right: Any) -> bool:
    """Deep equality in which 1 equals 1.0, and never true."""
    if left is right:
        return True
    if type(left) is dict and type(right) is dict:
        return left.keys() == right.keys() and all(equal(v, right[k]) for k, v in left.items())
    if type(left) is list and type(right) is list:
        return len(left) == len(right) and all(map(equal, left, right))
    return (type(left) is bool) == (type(right) is bool) and bool(left == right)


def clone(value: T) -> T:
    """A deep copy of a value that is already plain JSON. Strings are shared, not copied."""
    if type(value) is not dict and type(value) is not list:
        return value
    return cast(T, without_collection(_copied, value))


def without_collection(copy: Callable[[Any], T], original: Any) -> T:
    """A copy has no cycles, yet a large one sets off collections that cost twice what it does."""
    if not gc.isenabled():
        return copy(original)
    try:
        gc.disable()
        return copy(original)
    finally:
        gc.enable()


def _copied(container: Any) -> Any:
    if type(container) is list:
        return [_copied(m) if type(m) is dict or type(m) is list else m for m in container]
    copy = container.copy()
    for key, member in copy.items():
        if type(member) is dict or type(member) is list:
            copy[key] = _copied(member)
    return copy


def nests_deeper_than(value: Any, levels: int) -> bool:
    """Visits a shared value once for each level, however often it occurs there."""
    level = [value]
    for _ in range(levels):
        containers = {id(v): v for v in level if type(v) is dict or type(v) is list}.values()
        level = [m for v in containers for m in (v.values() if type(v) is dict else v)]
        if not level:
            return False
    return True


def escape_pointer(segment: object) -> str:
    return str(segment).replace("~", "~0").replace("/", "~1")


def pointer_to(segments: Iterable[object]) -> str:
    return "".join(f"/{escape_pointer(segment)}" for segment in segments)


def value_at(root: Any, pointer: str) -> Any:
    """The value at a JSON Pointer that is known to lead somewhere."""
    for segment in pointer.split("/")[1:]:
        key = segment.replace("~1", "/").replace("~0", "~")
        root = root[int(key) if type(root) is list else key]
    return root


def as_given(value: Any) -> Any:
    """An input model as JSON, without the defaults that were not set. Anything else, unchanged."""
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return value


class NotJsonError(ValueError):
    """A value is not plain JSON, or is past a size limit."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.segments: list[object] = []

    @property
    def pointer(self) -> str:
        return pointer_to(reversed(self.segments))

    def __str__(self) -> str:
        pointer = self.pointer
        shown = pointer if len(pointer) <= 80 else f"{pointer[:80]}..."
        return f"{self.reason} (at {shown})" if pointer else self.reason


class _Import:
    """One walk over a foreign value, with what is left of its allowance."""

    __slots__ = ("allow_infinity", "characters", "max_values", "values")

    def __init__(self, max_values: int, allow_infinity: bool) -> None:
        self.max_values = self.values = max_values
        self.characters = MAX_CHARACTERS
        self.allow_infinity = allow_infinity

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str:
            self.characters -= len(value)
            if self.characters < 0:
                raise NotJsonError(f"holds more than {MAX_CHARACTERS:,} characters")
            return value
        if kind is dict:
            return self._object(value, depth)
        if kind is list:
            return self._array(value, depth)
        if kind is int:
            if value.bit_length() > _MAX_INTEGER_BITS:
                raise NotJsonError(f"holds an integer of more than {_MAX_INTEGER_BITS} bits")
            return value
        if kind is float:
            if math.isfinite(value) or (self.allow_infinity and not math.isnan(value)):
                return value
            raise NotJsonError(f"holds {value}, which is not a JSON number")
        if kind is bool or value is None:
            return value
        return self.copy(_plainer(value), depth)

    def _enter(self, size: int, values: int, depth: int) -> None:
        if size and depth >= MAX_DEPTH:
            raise NotJsonError(f"contains itself, or nests deeper than {MAX_DEPTH} levels")
        self.values -= values
        if self.values < 1:
            raise NotJsonError(f"holds more than {self.max_values:,} values")

    def _object(self, value: dict[Any, Any], depth: int) -> JsonObject:
        self._enter(len(value), len(value), depth)
        copy = {}
        key = None
        try:
            for key, member in value.items():
                name = key if type(key) is str else _key(key)
                self.characters -= len(name)
                copy[name] = self.copy(member, depth + 1)
        except NotJsonError as error:
            error.segments.append(key)
            raise
        return copy

    def _array(self, value: list[Any], depth: int) -> list[Any]:
        self._enter(len(value), len(value) + 1, depth)
        copy: list[Any] = []
        try:
            for member in value:
                copy.append(self.copy(member, depth + 1))
        except NotJsonError as error:
            error.segments.append(len(copy))
            raise
        return copy


def _key(key: object) -> str:
    if isinstance(key, str):
        return str.__str__(key)
    raise NotJsonError(f"has a key of type {type(key).__name__}; JSON keys are strings")


def _plainer(value: object) -> object:
    """The JSON form of the few Python types that have exactly one."""
    if isinstance(value, BaseModel):
        try:
            return value.model_dump(mode="json", by_alias=True)
        except ValueError as error:
            raise NotJsonError(f"holds a {type(value).__name__} that has no JSON form") from error
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    raise NotJsonError(f"holds a value of type {type(value).__name__}, which is not JSON")


def import_value(
    value: object, *, max_values: int = MAX_VALUES, allow_infinity: bool = False
) -> Any:
    """A private, plain JSON copy of a value that came from user code."""
    return _Import(max_values, allow_infinity).copy(value, 0)
