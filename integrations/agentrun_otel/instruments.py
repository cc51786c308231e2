"""Metrics. Their attributes come from the document, so their cardinality is bounded by it."""

from __future__ import annotations

from opentelemetry.metrics import Meter

from agentrun_core.execution.observers import Visit
from agentrun_otel.conventions import error_type, is_container_of_spend, outcome_of

_SECONDS = (0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
_INSIDE_A_STEP = frozenset(("attempt", "branch", "item", "pass", "repair"))


class Instruments:
    def __init__(self, meter: Meter) -> None:
        self._steps = meter.create_histogram(
            "agentrun.step.duration",
            "s",
            "How long steps took, by outcome.",
            explicit_bucket_boundaries_advisory=_SECONDS,
        )
        self._runs = meter.create_histogram(
            "agentrun.run.duration",
            "s",
            "How long each attempt at a run took.",
            explicit_bucket_boundaries_advisory=_SECONDS,
        )
        self._outcomes = meter.create_counter("agentrun.run.outcomes", "{run}", "How runs ended.")
        self._tokens = meter.create_counter("agentrun.tokens", "{token}", "Tokens that steps used.")
        self._cost = meter.create_counter("agentrun.cost", "{USD}", "What steps cost.")

    def record(self, visit: Visit, seconds: float) -> None:
        if visit.replayed or visit.kind in _INSIDE_A_STEP:
            return
        where = {"gen_ai.workflow.name": visit.context.workflow.name}
        ending = {"agentrun.outcome": outcome_of(visit)}
        if visit.status == "failed":
            ending["error.type"] = error_type(visit.error)
        if visit.kind == "run":
            self._runs.record(seconds, where | ending)
            self._outcomes.add(1, where | ending)
            return
        where |= {"agentrun.node.kind": visit.kind, "agentrun.label": visit.label}
        self._steps.record(seconds, where | ending)
        if not is_container_of_spend(visit):
            self._record_spend(visit, where)

    def _record_spend(self, visit: Visit, where: dict[str, str]) -> None:
        if model := visit.facts.get("model"):
            where["gen_ai.request.model"] = model
        for direction in ("input", "output"):
            if tokens := visit.usage.get(f"{direction}_tokens"):
                self._tokens.add(tokens, where | {"gen_ai.token.type": direction})
        if cost := visit.usage.get("cost_usd"):
            self._cost.add(cost, where)
