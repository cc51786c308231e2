"""The observer that turns visits into spans."""

from __future__ import annotations

import time
from contextvars import Token
from dataclasses import dataclass
from typing import Final

from opentelemetry import context, metrics, trace
from opentelemetry.context import Context

from agentrun_core.execution.observers import Observer, Visit
from agentrun_otel.content import Capture, Redact
from agentrun_otel.conventions import describe_failure, ending_of, identity_of, name_of
from agentrun_otel.environment import captures_content
from agentrun_otel.instruments import Instruments
from agentrun_otel.parents import from_carrier, or_incoming, span_in, to_carrier
from agentrun_otel.providers import ensure_providers, has_meter_provider, has_tracer_provider

SCOPE: Final = "agentrun"
_NOTE = "trace"


@dataclass(frozen=True, slots=True)
class _Recording:
    """What the visits of one run share."""

    tracer: trace.Tracer
    instruments: Instruments | None
    capture: Capture | None
    flow_run_id: str | None


@dataclass(slots=True)
class _Open:
    recording: _Recording
    span: trace.Span
    token: Token[Context]
    started: float


class Tracing(Observer):
    """Exports a run as one trace, with metrics. One of these can serve many runs at once.

    The providers default to the global ones, which the `OTEL_*` variables set up if need be.
    Content is left out unless `capture_content` or its conventional variable is set. Then
    `redact(part, value)` gives what to export of each request, result and error, or None.
    Set `own_model_spans` if a provider's SDK traces its requests, or tokens would count twice.
    """

    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        *,
        capture_content: bool | None = None,
        redact: Redact | None = None,
        max_content_bytes: int = 8192,
        own_model_spans: bool = False,
    ) -> None:
        if max_content_bytes < 1:
            raise ValueError(f"max_content_bytes must be at least 1, not {max_content_bytes}")
        self._tracer_provider = tracer_provider
        self._meter_provider = meter_provider
        self._capture_content = capture_content
        self._capture = Capture(redact, max_content_bytes)
        self._own_model_spans = own_model_spans
        self._open: dict[Visit, _Open] = {}

    def enter(self, visit: Visit) -> None:
        if visit.parent is None:
            self._enter_run(visit)
        elif parent := self._open.get(visit.parent):
            self._start(visit, parent.recording, trace.set_span_in_context(parent.span))

    def exit(self, visit: Visit) -> None:
        if (opened := self._open.pop(visit, None)) is None:
            return
        span, recording = opened.span, opened.recording
        try:
            if recording.instruments:
                recording.instruments.record(visit, time.perf_counter() - opened.started)
            if span.is_recording():
                self._describe(span, visit, recording.capture)
        finally:
            context.detach(opened.token)
            span.end()

    def _enter_run(self, visit: Visit) -> None:
        if (recording := self._recording(visit)) is None:
            return
        notes = visit.context.notes
        here, first_attempt = or_incoming(None), from_carrier(notes.get(_NOTE, {}))
        if _NOTE not in notes or span_in(first_attempt).trace_id == span_in(here).trace_id:
            span = self._start(visit, recording, here)
        else:
            span = self._start(visit, recording, first_attempt)
            if span_in(here).is_valid:
                span.add_link(span_in(here))
        if span.is_recording():
            visit.facts["trace_id"] = trace.format_trace_id(span.get_span_context().trace_id)
            notes.setdefault(_NOTE, to_carrier())

    def _recording(self, run: Visit) -> _Recording | None:
        """Decided for each run, since a provider may be set after this observer is made."""
        if not (self._tracer_provider or self._meter_provider):
            ensure_providers()
        metered = self._meter_provider or has_meter_provider()
        if not (metered or self._tracer_provider or has_tracer_provider()):
            return None
        captures = captures_content() if self._capture_content is None else self._capture_content
        return _Recording(
            trace.get_tracer(SCOPE, tracer_provider=self._tracer_provider),
            Instruments(metrics.get_meter(SCOPE, "", self._meter_provider)) if metered else None,
            self._capture if captures else None,
            run.facts.get("flow_run_id"),
        )

    def _start(self, visit: Visit, recording: _Recording, parent: Context) -> trace.Span:
        attributes = identity_of(visit)
        if recording.flow_run_id:
            attributes["agentrun.flow_run_id"] = recording.flow_run_id
        span = recording.tracer.start_span(name_of(visit), parent, attributes=attributes)
        token = context.attach(trace.set_span_in_context(span, parent))
        self._open[visit] = _Open(recording, span, token, time.perf_counter())
        return span

    def _describe(self, span: trace.Span, visit: Visit, capture: Capture | None) -> None:
        if visit.kind in ("call", "workflow"):
            span.update_name(name_of(visit))  # they name their tool or document once entered
        span.set_attributes(ending_of(visit, own_model_spans=self._own_model_spans))
        if visit.status == "failed":
            span.set_status(trace.StatusCode.ERROR, describe_failure(visit.error))
        if capture:
            span.set_attributes(capture.of(visit))
