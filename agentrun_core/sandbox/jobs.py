"""One job in a sandbox process: its caps, the values that cross, and how it fails."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Literal

from agentrun_core.document.values import MAX_DEPTH, MAX_SAFE_INTEGER, JsonObject
from agentrun_core.errors import WorkflowCodeError, WorkflowError
from agentrun_core.sandbox.processes import POOL, SandboxEnded
from agentrun_core.sandbox.worker import hidden_names

Answerer = Callable[[bytes], Awaitable[str]]
"""Answers a question from the sandbox: a letter that says what is asked, then JSON."""

encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

_HIGHEST_CAP = 10**7  # as good as none, and within what the system calls take
_console = logging.getLogger("agentrun.console")
_LONG_DIGITS = re.compile(r"[0-9]{16}")
_OUT_OF_MEMORY = re.compile(r"(null|InternalError: (out of memory|string too long).*|)")


class Caps:
    """`settings` is where a user raises them, with a `{}` for `seconds` or `megabytes`."""

    def __init__(self, seconds: float, megabytes: int, settings: str) -> None:
        self.line = f"{min(seconds, _HIGHEST_CAP)} {int(min(megabytes, _HIGHEST_CAP))}"
        self._amounts = {
            "seconds": f"{seconds:g} s of processor time",
            "megabytes": f"{megabytes:g} MB of memory",
        }
        self._settings = settings

    def breach(self, cap: Literal["seconds", "megabytes"]) -> WorkflowCodeError:
        return WorkflowCodeError(
            f"the code went over its limit of {self._amounts[cap]}; "
            f"to allow more, raise {self._settings.format(cap)}"
        )


async def run_job(
    caps: Caps,
    kind: Literal["check", "transform", "script"],
    source: str,
    job: JsonObject,
    answer: Answerer | None = None,
) -> JsonObject:
    """The job's reply. A job that does not end by itself takes its process with it."""
    try:
        process = POOL.acquire()
    except OSError as error:
        summary = f"no sandbox process could start: {error.strerror}"
        raise WorkflowError(summary, code="sandbox_unavailable") from error
    reusable = False
    try:
        line = f"{caps.line}\t{kind}\t{encode(source)}\t{encode(job)}"
        while not (message := await process.exchange(line.encode())).startswith(b"="):
            if message.startswith(b"l"):
                _console.debug("%r", decode(message))
                line = ""
            else:
                assert answer is not None
                line = await answer(message)
        reply: JsonObject = decode(message)
        if "fault" in reply and _OUT_OF_MEMORY.fullmatch(reply["fault"]):
            raise caps.breach("megabytes")
        reusable = True
    except SandboxEnded as ended:
        if ended.out_of_time:
            raise caps.breach("seconds") from None
        raise WorkflowCodeError(f"the sandbox crashed: {ended}") from None
    finally:
        POOL.release(process, reusable=reusable)
    if "fault" in reply:
        raise WorkflowCodeError("the code threw", detail=_explained(reply["fault"], kind, source))
    return reply


def _explained(fault: str, kind: str, source: str) -> str:
    """The engine does not say which name was undefined."""
    about_undefined = re.match(r"TypeError: .*(of undefined|not a (function|constructor))", fault)
    names = [name for name in hidden_names(kind) if re.search(rf"(?<![\w.$]){name}[.(]", source)]
    if about_undefined and names:
        return f"{fault}; the sandbox has no {', '.join(names)}"
    return fault


def decode(message: bytes) -> Any:
    try:
        return json.loads(message[1:].decode())
    except RecursionError:
        raise WorkflowCodeError(f"the code's value nests deeper than {MAX_DEPTH} levels") from None


def value_text(value: Any) -> str:
    """A value as the runtime reads it: with a list of the integers that a double would round."""
    text = encode(value)
    if _LONG_DIGITS.search(text) and (integers := list(_unsafe_integers(value, ()))):
        return f"#[{text},{encode(integers)}]"
    return text


def _unsafe_integers(value: Any, path: tuple[str | int, ...]) -> Iterator[tuple[object, str]]:
    if type(value) is int and abs(value) > MAX_SAFE_INTEGER:
        yield path, str(value)
    elif type(value) in (dict, list):
        for key, member in value.items() if type(value) is dict else enumerate(value):
            yield from _unsafe_integers(member, (*path, key))
