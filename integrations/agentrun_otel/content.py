"""Requests, results and error messages on spans, for those who opt in."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from agentrun_core.execution.observers import Visit
from agentrun_otel.conventions import Attributes, operation_of

logger = logging.getLogger("agentrun")

Part = Literal["request", "result", "error"]
Redact = Callable[[Part, Any], Any]

_TOOL_NAMES = {"request": "gen_ai.tool.call.arguments", "result": "gen_ai.tool.call.result"}
_MESSAGES = {
    "request": ("gen_ai.input.messages", {"role": "user"}),
    "result": ("gen_ai.output.messages", {"role": "assistant", "finish_reason": "stop"}),
}


@dataclass(frozen=True, slots=True)
class Capture:
    redact: Redact | None
    max_bytes: int

    def of(self, visit: Visit) -> Attributes:
        parts: dict[Any, Any] = visit.content()
        if visit.status == "failed":
            parts["error"] = str(visit.error)
        attributes: Attributes = {}
        for part, value in parts.items():
            if (text := self._redacted(part, value)) is None:
                continue
            encoded = text.encode(errors="replace")
            if len(encoded) > self.max_bytes:
                attributes["agentrun.content_truncated"] = True
            text = encoded[: self.max_bytes].decode(errors="ignore")
            attributes.update(_attribute(visit, part, text))
        return attributes

    def _redacted(self, part: Part, value: Any) -> str | None:
        """Redaction comes before the cut, which could leave half a secret unrecognised."""
        try:
            if self.redact and (value := self.redact(part, value)) is None:
                return None
            return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        except Exception as error:
            logger.warning(
                "The redact hook raised %s: a %s is left out.", type(error).__name__, part
            )
            return None


def _attribute(visit: Visit, part: Part, text: str) -> Attributes:
    if part == "error":
        return {"exception.message": text}
    if operation_of(visit) == "execute_tool":
        return {_TOOL_NAMES[part]: text}
    name, fields = _MESSAGES[part]
    message = {**fields, "parts": [{"type": "text", "content": text}]}
    return {name: json.dumps([message], ensure_ascii=False)}
