"""Counts what a run spends, and refuses the call that would go past a limit."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Literal

from agentrun_core.document.values import is_number
from agentrun_core.errors import LimitExceededError
from agentrun_core.execution.observers import Visit
from agentrun_core.host.limits import TOKENS, Limits, Usage
from agentrun_core.journal.log import Journal

UNLIMITED: AbstractAsyncContextManager[Any] = nullcontext()

_SPENDING_LIMITS = ("agent_calls", "judge_calls", "tool_calls", "tokens", "cost_usd")
_TOTALS = "#spent"


class Budget:
    def __init__(self, ceilings: Limits, requested: object) -> None:
        self._ceilings = ceilings
        self.limits = ceilings.narrowed(requested) if isinstance(requested, dict) else ceilings
        self.spent: dict[str, Any] = {}
        concurrency = self.limits.concurrency
        self.slot = UNLIMITED if concurrency is None else asyncio.Semaphore(int(concurrency))
        """Held only while a host callable runs. A container that held it could deadlock."""
        self._journal: Journal | None = None
        self._lock = threading.Lock()  # sync agents report usage from their own threads

    def resume(self, journal: Journal) -> None:
        """Starts from what earlier attempts spent.

        A step's own record has its usage, but a step that is killed leaves none. So under a limit
        the totals are also journaled as they grow, and a run that keeps crashing still reaches it.
        """
        self.spent = dict(journal.history.usage)
        if totals := journal.history.results.get(_TOTALS):
            for name, amount in totals["value"].items():
                self.spent[name] = max(amount, self.spent.get(name, 0))
        if any(getattr(self.limits, name) is not None for name in _SPENDING_LIMITS):
            self._journal = journal

    @property
    def usage(self) -> Usage:
        return Usage(**self.spent)

    def count(
        self, visit: Visit, calls: Literal["agent_calls", "judge_calls", "tool_calls"]
    ) -> None:
        if (limit := getattr(self.limits, calls)) is not None and self.spent.get(calls, 0) >= limit:
            raise self.breach(calls)
        if calls != "tool_calls":
            self.check_model_spend()
        self._add(visit, {calls: 1})

    def check_model_spend(self) -> None:
        limits, spent = self.limits, self.spent
        if limits.cost_usd is not None and spent.get("cost_usd", 0) >= limits.cost_usd:
            raise self.breach("cost_usd")
        if (
            limits.tokens
            and spent.get("input_tokens", 0) + spent.get("output_tokens", 0) >= limits.tokens
        ):
            raise self.breach("tokens")

    def charge(
        self,
        visit: Visit,
        usage: Mapping[str, Any],
        names: Iterable[str] = (*TOKENS, "cost_usd"),
    ) -> None:
        reported = {name: usage.get(name, -1) for name in names}
        amounts = {k: v for k, v in reported.items() if is_number(v) and v >= 0}
        self._add(visit, amounts)
        if usage.get("traced"):
            facts = _step_of(visit).facts
            for name in amounts.keys() & TOKENS:
                facts[f"traced_{name}"] = facts.get(f"traced_{name}", 0) + amounts[name]

    def _add(self, visit: Visit, amounts: Mapping[str, float]) -> None:
        with self._lock:
            spent, usage = self.spent, _step_of(visit).usage
            for name, amount in amounts.items():
                spent[name] = spent.get(name, 0) + amount
                usage[name] = usage.get(name, 0) + amount
                if name == "cost_usd":  # so that ten charges of 0.1 reach a limit of 1
                    spent[name], usage[name] = round(spent[name], 12), round(usage[name], 12)
            if self._journal and amounts:
                self._journal.append({"type": "done", "path": _TOTALS, "value": dict(self.spent)})

    def breach(self, name: str) -> LimitExceededError:
        value = getattr(self.limits, name)
        by_host = value == getattr(self._ceilings, name)
        setting = f"Limits({name}=...)" if by_host else f"{name} in the workflow's own limits"
        return LimitExceededError(name, value, setting)


def _step_of(visit: Visit) -> Visit:
    while visit.kind in ("attempt", "repair", "tool") and visit.parent:
        visit = visit.parent
    return visit
