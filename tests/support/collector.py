"""Spans as a backend gets them: from a loopback OTLP receiver, or straight from a provider."""

import threading
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from agentrun_otel import Tracing

TRACE_ID, SPAN_ID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TRACEPARENT = f"00-{TRACE_ID}-{SPAN_ID}-01"


@dataclass
class Span:
    name: str
    id: str
    parent: str
    attributes: dict
    trace: str = ""
    scope: str = ""
    error: str | None = None
    links: tuple = ()

    def __getitem__(self, name):
        return self.attributes[name]


class Trace(list):
    def named(self, name):
        return [span for span in self if span.name == name]

    def one(self, name):
        (span,) = self.named(name)
        return span

    def parent_of(self, child):
        return next(span for span in self if span.id == child.parent)

    def of(self, scope):
        return Trace(span for span in self if span.scope == scope)

    def total(self, name):
        return sum(span.attributes.get(name, 0) for span in self)

    def roots(self):
        ids = {span.id for span in self}
        return [span for span in self if span.parent not in ids]

    def outline(self):
        """An indented line for each span, with siblings in the order of their paths."""

        def lines(spans, depth):
            for span in sorted(
                spans, key=lambda s: s.attributes.get("agentrun.execution_path", "")
            ):
                yield "  " * depth + span.name
                yield from lines([child for child in self if child.parent == span.id], depth + 1)

        return list(lines(self.roots(), 0))

    def assert_whole(self, trace_id, under=""):
        """One trace with one root, and no span twice."""
        assert {span.trace for span in self} == {trace_id}
        assert [span.parent for span in self.roots()] == [under]
        assert len({span.id for span in self}) == len(self)

    def repeated_paths(self):
        paths = Counter(span["agentrun.execution_path"] for span in self.of("agentrun"))
        return [path for path, count in paths.items() if count > 1]


def _value(value):
    held = getattr(value, value.WhichOneof("value"))
    return [_value(item) for item in held.values] if value.HasField("array_value") else held


def decode(payloads):
    return Trace(
        Span(
            span.name,
            span.span_id.hex(),
            span.parent_span_id.hex(),
            {pair.key: _value(pair.value) for pair in span.attributes},
            span.trace_id.hex(),
            scope.scope.name,
            span.status.message if span.status.code == span.status.STATUS_CODE_ERROR else None,
            tuple(link.span_id.hex() for link in span.links),
        )
        for payload in payloads
        for resource in ExportTraceServiceRequest.FromString(payload).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    )


class Memory:
    """A provider of the user's own, which is not the process's."""

    def __init__(self, **options):
        self._exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False, **options)
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.tracer = self.provider.get_tracer("user")

    def observers(self, **options):
        return [Tracing(self.provider, **options)]

    @property
    def bytes(self):
        return encode_spans(self._exporter.get_finished_spans()).SerializeToString()

    @property
    def spans(self):
        return decode([self.bytes])


class Collector:
    """While `answering` is clear, it takes requests and leaves them unanswered."""

    def __init__(self):
        self.received = received = {"/v1/traces": [], "/v1/metrics": []}
        self.answering = answering = threading.Event()
        answering.set()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                received[self.path].append(self.rfile.read(int(self.headers["Content-Length"])))
                if not answering.is_set():
                    answering.wait()
                    return
                self.send_response(200)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self._server.server_port}"}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def bytes(self):
        return b"".join(payload for payloads in self.received.values() for payload in payloads)

    @property
    def spans(self):
        return decode(self.received["/v1/traces"])

    @property
    def metric_names(self):
        return {
            metric.name
            for payload in self.received["/v1/metrics"]
            for resource in ExportMetricsServiceRequest.FromString(payload).resource_metrics
            for scope in resource.scope_metrics
            for metric in scope.metrics
        }
