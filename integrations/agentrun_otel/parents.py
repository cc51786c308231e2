"""Carrying a span between processes, and between the attempts of a run."""

from __future__ import annotations

from collections.abc import Mapping

from opentelemetry.context import Context, get_current
from opentelemetry.trace import SpanContext, get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from agentrun_otel.environment import incoming_carrier

# Not OTEL_PROPAGATORS: both ends are ours, and a journal must stay readable when that changes.
_W3C = TraceContextTextMapPropagator()


def span_in(context: Context | None) -> SpanContext:
    return get_current_span(context).get_span_context()


def to_carrier() -> dict[str, str]:
    carrier: dict[str, str] = {}
    _W3C.inject(carrier)
    return carrier


def from_carrier(carrier: Mapping[str, str]) -> Context:
    """The current context, with the carrier's span if it holds a valid one."""
    return _W3C.extract(carrier, get_current())


def or_incoming(context: Context | None) -> Context:
    """The context, given the span in `TRACEPARENT` if it has none of its own."""
    context = get_current() if context is None else context
    return context if span_in(context).is_valid else _W3C.extract(incoming_carrier(), context)
