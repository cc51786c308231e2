"""Counts what a run spends, and refuses the call that would go past a limit."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Literal

from agentrun_core.document.values import is_number
from agentrun_core.errors import LimitExceededError
from agentrun_core.execution.observers import Visit
from agentrun_core.host.limits import Limits, Usage

UNLIMITED: AbstractAsyncContextManager[Any] = nullcontext()


class Budget:
    def __init__(self, ceilings: Limits, requested: object) -> None:
        self._ceilings = ceilings
        self.limits = ceilings.narrowed(requested) if isinstance(requested, dict) else ceilings
        self.spent: dict[str, Any] = {}
        concurrency = self.limits.concurrency
        self.slot = (
            UNLIMITED if concurrency is None else asyncio.Semaphore(max(1, int(concurrency)))
        )
        """Held only while a host callable runs. A container that held it could deadlock."""

    @property
    def usage(self) -> Usage:
        return Usage(**self.spent)

    def count(
        self, visit: Visit, calls: Literal["agent_calls", "judge_calls", "tool_calls"]
    ) -> None:
        made = self.spent.get(calls, 0)
        if (limit := getattr(self.limits, calls)) is not None and made >= limit:
            raise self.breach(calls)
        if calls != "tool_calls":
            self.check_model_spend()
        self.spent[calls] = made + 1
        usage = _step_of(visit).usage
        usage[calls] = usage.get(calls, 0) + 1

    def check_model_spend(self) -> None:
        limits, spent = self.limits, self.spent
        if limits.cost_usd is not None and spent.get("cost_usd", 0) >= limits.cost_usd:
            raise self.breach("cost_usd")
        if (
            limits.tokens
            and spent.get("input_tokens", 0) + spent.get("output_tokens", 0) >= limits.tokens
        ):
            raise self.breach("tokens")

    def charge(self, visit: Visit, usage: Mapping[str, Any]) -> None:
        visit = _step_of(visit)
        for name in ("input_tokens", "output_tokens", "cost_usd"):
            if is_number(amount := usage.get(name, -1)) and amount >= 0:
                self.spent[name] = self.spent.get(name, 0) + amount
                visit.usage[name] = visit.usage.get(name, 0) + amount

    def breach(self, name: str) -> LimitExceededError:
        value = getattr(self.limits, name)
        by_host = value == getattr(self._ceilings, name)
        setting = f"Limits({name}=...)" if by_host else f"{name} in the workflow's own limits"
        return LimitExceededError(name, value, setting)


def _step_of(visit: Visit) -> Visit:
    while visit.kind in ("attempt", "repair", "tool") and visit.parent:
        visit = visit.parent
    return visit
