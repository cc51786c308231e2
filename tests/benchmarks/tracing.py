"""What tracing adds to a step."""

from functools import partial

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from agentrun_core import arun_workflow
from agentrun_otel import Tracing, auto_tracing
from benchmarks import shapes
from benchmarks.timing import medians, one_loop

TARGET_MICROSECONDS = 100


class Exporter(SpanExporter):
    def __init__(self, encodes):
        self._encodes = encodes

    def export(self, spans):
        if self._encodes:
            encode_spans(spans).SerializeToString()
        return SpanExportResult.SUCCESS


def batching(*, encodes):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Exporter(encodes)))
    return provider


def main(_scratch):
    run = partial(arun_workflow, *shapes.chain_of(shapes.STEPS), shapes.HOST)
    batched, encoding = batching(encodes=False), batching(encodes=True)
    meters = MeterProvider([InMemoryMetricReader()])

    async def automatic():
        with auto_tracing() as observers:
            await run(observers=observers)

    async def encoded():
        await run(observers=[Tracing(encoding)])
        encoding.force_flush()

    contenders = {
        "untraced": run,
        "no provider, as the command and Prefect run": automatic,
        "no provider, with Tracing()": partial(run, observers=[Tracing()]),
        "batching exporter": partial(run, observers=[Tracing(batched)]),
        "batching exporter and metrics": partial(run, observers=[Tracing(batched, meters)]),
        "batching exporter, and its thread's OTLP encoding": encoded,
    }
    with one_loop() as wait:

        def settle(*_):
            batched.force_flush()
            wait(run)  # or the next contender would pay for this one's cold caches

        seconds = medians(contenders, 30, after=settle, wait=wait)
    each = {name: total / shapes.STEPS * 1e6 for name, total in seconds.items()}
    for name, cost in each.items():
        print(f"{name}: {cost:.1f} µs a step ({cost - each['untraced']:+.1f})")
    added = each["batching exporter"] - each["untraced"]
    verdict = "met" if added < TARGET_MICROSECONDS else "MISSED"
    print(f"under {TARGET_MICROSECONDS} µs added with a batching exporter: {verdict}")
