"""The process's providers: the user's if there are any, and otherwise ours."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from opentelemetry import metrics, trace

from agentrun_otel.environment import Signal, exporter_names

if TYPE_CHECKING:
    from agentrun_otel.pipeline import Pipeline

logger = logging.getLogger("agentrun")

_lock = threading.Lock()
_tried: set[Signal] = set()
_pipeline: Pipeline | None = None


def has_tracer_provider() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def has_meter_provider() -> bool:
    """The API's stand-in has no public name."""
    return not type(metrics.get_meter_provider()).__module__.startswith("opentelemetry.metrics.")


_PRESENT: dict[Signal, Callable[[], bool]] = {
    "traces": has_tracer_provider,
    "metrics": has_meter_provider,
}


def ensure_providers() -> bool:
    with _lock:
        for signal, present in _PRESENT.items():
            if signal not in _tried and not present() and (names := exporter_names(signal)):
                _tried.add(signal)
                _install(signal, names)
    return has_tracer_provider() or has_meter_provider()


def _install(signal: Signal, exporters: list[str]) -> None:
    global _pipeline
    from agentrun_otel.pipeline import Pipeline

    try:
        _pipeline = _pipeline or Pipeline()
        _pipeline.install(signal, exporters)
    except Exception as error:  # a mistake in telemetry's settings must not stop the work
        logger.warning("No %s will be exported. Check the OTEL_* variables: %s", signal, error)


def flush(*, urgent: bool) -> None:
    """Unless `urgent`, an open flow run's end will do it. Only our own providers are flushed."""
    if _pipeline:
        _pipeline.flush(urgent=urgent)
