"""One OpenTelemetry trace for each run. OpenTelemetry is imported only once it is needed."""

from typing import TYPE_CHECKING, Any

from agentrun_otel.automatic import auto_tracing, carrier, configure, continued, end_flow_span

if TYPE_CHECKING:
    from agentrun_otel.tracing import Tracing

__all__ = ["Tracing", "auto_tracing", "carrier", "configure", "continued", "end_flow_span"]


def __getattr__(name: str) -> Any:
    if name != "Tracing":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from agentrun_otel.tracing import Tracing

    return Tracing
