"""Ceilings for one run, and the usage that counts against them."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, Final

from agentrun_core.document.values import JsonObject, is_number

DOCUMENT_LIMITS: Final = ("concurrency", "agent_calls", "seconds", "repairs")
"""The limits that a document can lower, under `metadata.flow.limits` on its root node."""

TOKENS: Final = ("input_tokens", "output_tokens")

_MAY_BE_ZERO = frozenset({"repairs", "agent_calls", "judge_calls", "tool_calls", "cancel_seconds"})
_MAY_BE_FRACTIONS = ("seconds", "cost_usd")  # as the ends of names


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Shared by every nesting level of a run, and kept across a resume. None means no limit."""

    concurrency: int | None = None
    """Agent, judge and call steps at work at once."""
    repairs: int = 2
    """Times that one step's invalid submission is sent back."""
    agent_calls: int | None = None
    judge_calls: int | None = None
    tool_calls: int | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    seconds: float | None = None
    """Time spent running. Time between a stop and a resume does not count."""
    turns: int = 50
    """Model requests in one step. A node's `max_turns` can only lower it."""
    tool_seconds: float = 300
    """The deadline of a tool call that an agent makes."""
    cancel_seconds: float = 10
    """How long a cancelled run waits for writes that it has already sent."""
    code_seconds: float = 5
    """Processor time for one `code` step."""
    code_megabytes: int = 256
    questions_per_request: int = 256
    state_bytes_per_request: int | None = None
    """Splits a sift into smaller requests."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if (value is not None or field.default is not None) and not is_limit(field.name, value):
                least = "0 or more" if field.name in _MAY_BE_ZERO else "above 0"
                kind = "a number" if field.name.endswith(_MAY_BE_FRACTIONS) else "a whole number"
                raise ValueError(f"Limits.{field.name} should be {kind} {least}, not {value!r}")

    def narrowed(self, requested: JsonObject) -> Limits:
        lower: dict[str, Any] = {
            name: value
            for name in DOCUMENT_LIMITS
            if is_limit(name, value := requested.get(name))
            and (getattr(self, name) is None or value < getattr(self, name))
        }
        return dataclasses.replace(self, **lower) if lower else self


def is_limit(name: str, value: Any) -> bool:
    if not is_number(value) or (value % 1 and not name.endswith(_MAY_BE_FRACTIONS)):
        return False
    return bool(value > 0 or (value == 0 and name in _MAY_BE_ZERO))


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """What a run spent. Tokens and cost are None where nothing reported them, never 0."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    agent_calls: int = 0
    judge_calls: int = 0
    tool_calls: int = 0
