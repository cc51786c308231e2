"""The language's types, and which values may stand where."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice


@dataclass(frozen=True)
class Scalar:
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class List:
    item: Type

    def __str__(self) -> str:
        return "[]" if self.item is NEVER else f"{self.item}[]"


@dataclass(frozen=True)
class Nullable:
    inner: Type

    def __str__(self) -> str:
        return "null" if self.inner is NEVER else f"{self.inner}?"


@dataclass(frozen=True, eq=False)
class Record:
    """A declared type, which may refer to itself, or the nameless type of a literal."""

    fields: dict[str, Type] = field(default_factory=dict)
    name: str | None = None

    def __str__(self) -> str:
        return self.name or f"{{ {listed(self.fields)} }}"

    @cached_property
    def extent(self) -> tuple[int, int]:
        extents = [] if self.name else list(map(extent_of, self.fields.values()))
        return 1 + max((depth for depth, _ in extents), default=0), 1 + sum(n for _, n in extents)


Type = Scalar | List | Nullable | Record

TEXT, NUMBER, BOOL = Scalar("text"), Scalar("number"), Scalar("bool")
NEVER = Scalar("nothing")
"""It has no values, so it fits anywhere: the items of `[]`, and an expression with an error."""
NULL = Nullable(NEVER)
VERIFICATION = Record({"passed": BOOL}, "Verification")
BUILT_IN: dict[str, Type] = {str(type): type for type in (TEXT, NUMBER, BOOL, VERIFICATION)}


def listed(names: Iterable[str]) -> str:
    shown = list(islice(names, 9))
    return ", ".join([*shown[:8], "..."] if shown[8:] else shown)


def nullable(type: Type) -> Type:
    return type if isinstance(type, Nullable) else Nullable(type)


def not_null(type: Type) -> Type:
    return type.inner if isinstance(type, Nullable) else type


def extent_of(type: Type) -> tuple[int, int]:
    """The depth and the size of a type, in which a declared record counts as one."""
    type = not_null(type)
    if isinstance(type, List):
        depth, size = extent_of(type.item)
        return depth + 1, size + 1
    return type.extent if isinstance(type, Record) else (1, 1)


def fits(actual: Type, wanted: Type) -> bool:
    """Records fit by their fields, except that only a Verification is a Verification."""
    pending, seen = [(actual, wanted)], set()
    while pending:
        actual, wanted = pair = pending.pop()
        if actual is wanted or actual is NEVER or pair in seen:
            continue
        seen.add(pair)
        if isinstance(wanted, Nullable):
            pending.append((not_null(actual), wanted.inner))
        elif isinstance(actual, List) and isinstance(wanted, List):
            pending.append((actual.item, wanted.item))
        elif isinstance(actual, Record) and isinstance(wanted, Record) and _alike(actual, wanted):
            pending += [(type, wanted.fields[name]) for name, type in actual.fields.items()]
        else:
            return False
    return True


def join(left: Type, right: Type) -> Type | None:
    """The narrowest type that both fit, if there is one."""
    if fits(right, left):
        return left
    if fits(left, right):
        return right
    if isinstance(left, Nullable) or isinstance(right, Nullable):
        inner = join(not_null(left), not_null(right))
        return inner and Nullable(inner)
    if isinstance(left, List) and isinstance(right, List):
        item = join(left.item, right.item)
        return item and List(item)
    if isinstance(left, Record) and isinstance(right, Record) and _alike(left, right):
        if left.name and right.name:  # either may refer to itself
            return None
        joined = {name: join(type, right.fields[name]) for name, type in left.fields.items()}
        fields = {name: type for name, type in joined.items() if type}
        return Record(fields) if len(fields) == len(joined) else None
    return None


def _alike(left: Record, right: Record) -> bool:
    return VERIFICATION not in (left, right) and left.fields.keys() == right.fields.keys()


def records_in(type: Type) -> Iterator[Record]:
    """Every record that a value of this type can hold, at any depth, once each."""
    pending, seen = [type], set()
    for each in pending:
        each = not_null(each)
        if isinstance(each, List):
            pending.append(each.item)
        elif isinstance(each, Record) and each not in seen:
            seen.add(each)
            pending += each.fields.values()
            yield each
