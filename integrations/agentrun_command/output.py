"""Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import re
import sys
from typing import Any, Final

from agentrun_core.document.json_text import pretty
from agentrun_core.errors import WorkflowError

SUCCESS: Final = 0
FAILURE: Final = 1
ESCALATED: Final = 2

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class UsageError(WorkflowError):
    code = "usage"


def printable(text: str) -> str:
    """Text that cannot drive a terminal. JSON text stays JSON, with the same value."""
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def say(text: str) -> None:
    print(printable(text))


def say_json(value: Any) -> None:
    say(pretty(value))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
