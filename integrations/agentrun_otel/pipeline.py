"""The providers that we set up, and how they are emptied without holding a process up."""

from __future__ import annotations

import atexit
import os
import sys
from importlib.metadata import entry_points
from typing import Any, Final

from opentelemetry import metrics, trace
from opentelemetry.context import Context
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from agentrun_otel.automatic import is_flow_span
from agentrun_otel.environment import Signal
from agentrun_otel.flushing import Flusher
from agentrun_otel.parents import or_incoming

QUEUED_SPANS: Final = 32_768
"""The SDK's 2,048 would drop spans of a wide map, which ends them faster than they are sent."""


class Pipeline(SpanProcessor):
    """Flushes once for a run: when the last span that Prefect opened for a flow run has ended.

    That is after our own code has returned, and a cancelled process is killed just afterwards.
    """

    def __init__(self) -> None:
        self._flushers: dict[Signal, Flusher] = {}
        self._flow_spans: dict[int, Span] = {}
        self._unsent = False
        os.register_at_fork(after_in_child=self._flow_spans.clear)
        atexit.register(self._finish)

    def install(self, signal: Signal, names: list[str]) -> None:
        """The SDK's own shutdown is left out, as it waits half a minute for a collector."""
        exporters = [_exporter(signal, name) for name in names]
        if signal == "traces":
            tracers = _Tracers(shutdown_on_exit=False)
            size = None if os.environ.get("OTEL_BSP_MAX_QUEUE_SIZE") else QUEUED_SPANS
            for exporter in exporters:
                tracers.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=size))
            tracers.add_span_processor(self)
            trace.set_tracer_provider(tracers)
            self._flushers[signal] = Flusher(signal, tracers.force_flush)
        else:
            readers = [
                each if isinstance(each, MetricReader) else PeriodicExportingMetricReader(each)
                for each in exporters
            ]
            meters = MeterProvider(readers, shutdown_on_exit=False)
            metrics.set_meter_provider(meters)
            self._flushers[signal] = Flusher(signal, meters.force_flush)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if is_flow_span(span):
            self._flow_spans[span.context.span_id] = span

    def on_end(self, span: ReadableSpan) -> None:
        self._unsent = True
        if self._flow_spans.pop(span.context.span_id, None):
            self.flush()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True

    def _finish(self) -> None:
        for span in list(self._flow_spans.values()):
            span.end()  # Prefect leaves it open when a run is aborted or suspended
        self.flush()

    def flush(self, *, urgent: bool = False) -> None:
        if self._flow_spans and not urgent:
            return
        if self._unsent or "traces" not in self._flushers:
            self._unsent = False
            for flusher in self._flushers.values():
                flusher.request()
        for flusher in self._flushers.values():
            flusher.wait()


def _exporter(signal: Signal, name: str) -> Any:
    for entry in entry_points(group=f"opentelemetry_{signal}_exporter", name=name):
        return entry.load()(out=sys.stderr) if name == "console" else entry.load()()
    package = f"opentelemetry-exporter-{name.replace('_', '-')}"
    raise LookupError(f'there is no exporter "{name}"; is {package} installed?')


class _Tracers(TracerProvider):
    def get_tracer(self, instrumenting_module_name: str, *args: Any, **kwargs: Any) -> trace.Tracer:
        tracer = super().get_tracer(instrumenting_module_name, *args, **kwargs)
        return _UnderIncoming(tracer) if instrumenting_module_name == "prefect" else tracer


class _UnderIncoming(trace.Tracer):
    """Prefect does not read `TRACEPARENT`, and on a worker its span starts before our code runs."""

    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer

    def start_span(
        self, name: str, context: Context | None = None, *args: Any, **kwargs: Any
    ) -> trace.Span:
        return self._tracer.start_span(name, or_incoming(context), *args, **kwargs)

    def start_as_current_span(self, *args: Any, **kwargs: Any) -> Any:
        return self._tracer.start_as_current_span(*args, **kwargs)
