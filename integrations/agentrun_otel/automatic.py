"""Tracing that turns itself on: for the command, for runs on Prefect, and on other workers."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from agentrun_otel.environment import exporter_names

if TYPE_CHECKING:
    from agentrun_core.execution.observers import Observer


def configure() -> bool:
    """Sets up the providers that the `OTEL_*` variables ask for and that the process lacks.

    Gives whether there is now any provider, ours or the user's.
    """
    imported = "opentelemetry.trace" in sys.modules or "opentelemetry.metrics" in sys.modules
    if not (imported or exporter_names("traces") or exporter_names("metrics")):
        return False
    from agentrun_otel.providers import ensure_providers

    return ensure_providers()


@contextmanager
def auto_tracing(traceparent: str | None = None) -> Iterator[list[Observer]]:
    """Gives `[Tracing()]` if there is anywhere to export to, and otherwise `[]`.

    `traceparent` names the parent where no span is current.
    """
    if not configure():
        yield []
        return
    from agentrun_otel.tracing import Tracing

    with continued({"traceparent": traceparent} if traceparent and not carrier() else {}):
        yield [Tracing()]


def carrier() -> dict[str, str]:
    """The current span as W3C headers, for `continued` in another process."""
    from agentrun_otel.parents import to_carrier

    return to_carrier()


@contextmanager
def continued(carrier: Mapping[str, str]) -> Iterator[None]:
    """Makes the carrier's span current, having set up providers as `configure` does.

    Leaving sends what our own providers hold, and waits a few seconds for that at most.
    """
    if not configure():
        yield
        return
    from opentelemetry import context

    from agentrun_otel.parents import from_carrier, or_incoming
    from agentrun_otel.providers import flush

    token = context.attach(or_incoming(from_carrier(carrier)))
    stopping = False
    try:
        yield
    except BaseException as error:
        stopping = not isinstance(error, Exception)  # a signal may kill the process next
        raise
    finally:
        context.detach(token)
        flush(urgent=stopping)


def end_flow_span() -> None:
    """Prefect leaves a suspended flow run's span open, so its children would have no parent."""
    from opentelemetry import trace

    if is_flow_span(span := trace.get_current_span()):
        span.end()


def is_flow_span(span: object) -> bool:
    return (getattr(span, "attributes", None) or {}).get("prefect.run.type") == "flow"
