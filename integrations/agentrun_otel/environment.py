"""What the standard variables ask for."""

from __future__ import annotations

import os
from typing import Literal

Signal = Literal["traces", "metrics"]


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def _otlp_setting(signal: Signal, name: str) -> str:
    own = _setting(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}")
    return own or _setting(f"OTEL_EXPORTER_OTLP_{name}")


def exporter_names(signal: Signal) -> list[str]:
    """By their entry points. Nothing is exported unless an endpoint or an exporter is named."""
    if _setting("OTEL_SDK_DISABLED") == "true":
        return []
    default = "otlp" if _otlp_setting(signal, "ENDPOINT") else "none"
    names = (_setting(f"OTEL_{signal.upper()}_EXPORTER") or default).replace(",", " ").split()
    otlp = "otlp_proto_grpc" if _otlp_setting(signal, "PROTOCOL") == "grpc" else "otlp_proto_http"
    return [otlp if name == "otlp" else name for name in names if name != "none"]


def captures_content() -> bool:
    mode = _setting("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
    return mode in ("true", "span_only", "span_and_event")


def incoming_carrier() -> dict[str, str]:
    """The span of whatever started this process."""
    names = ("TRACEPARENT", "TRACESTATE")
    return {name.lower(): os.environ[name] for name in names if name in os.environ}
