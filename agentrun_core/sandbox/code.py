"""Checking and running the function of a `code` node."""

from __future__ import annotations

import asyncio
import os
import threading
from dataclasses import dataclass

from agentrun_core.document.values import ABSENT, JsonObject
from agentrun_core.errors import WorkflowCodeError
from agentrun_core.sandbox.jobs import Caps, decode, encode, run_job, value_text

AT_ONCE = min(8, max(4, os.cpu_count() or 1))
"""The functions that one event loop runs at a time."""

_SMALL_CHARACTERS = 4096
_this_thread = threading.local()


@dataclass(slots=True)
class Transform:
    """With `merge`, a returned object writes its own keys. Anything else is written at `key`."""

    source: str
    key: str
    merge: bool
    usual_keys: set[str] | None = None
    """The small keys that every call so far has read. They go with the job, to save a trip each."""


class Sandbox:
    """Runs each function in a new context, under these caps."""

    def __init__(self, seconds: float, megabytes: int) -> None:
        self._caps = Caps(seconds, megabytes, "Limits(code_{}=...)")

    async def fault_in(self, source: str) -> str | None:
        """Why the source is not a synchronous function. The function is not called."""
        try:
            async with _turn():
                await run_job(self._caps, "check", source, {})
        except WorkflowCodeError as error:
            return error.detail or error.summary
        return None

    async def run(
        self, transform: Transform, state: JsonObject, sop: str
    ) -> tuple[JsonObject, list[str]]:
        """The keys that the function wrote, in place or by its result, and those it removed."""
        small: JsonObject = {}

        def text_at(key: str) -> str:
            text = "" if (value := state.get(key, ABSENT)) is ABSENT else value_text(value)
            if len(text) <= _SMALL_CHARACTERS:
                small[key] = text
            return text

        async def answer(question: bytes) -> str:
            if question.startswith(b"k"):
                return text_at(decode(question))
            return encode(sop if question.startswith(b"s") else dict.fromkeys(state))

        async with _turn():
            for key in transform.usual_keys or ():
                text_at(key)
            job = {"key": transform.key, "merge": transform.merge, "sent": small}
            reply = await run_job(self._caps, "transform", transform.source, job, answer)
        usual = small if transform.usual_keys is None else transform.usual_keys
        transform.usual_keys = (small.keys() & usual).difference(reply["unread"])
        changes = {key: value for key, *value in reply["changes"]}
        patch = {key: value[0] for key, value in changes.items() if value}
        return patch, [key for key in changes if key not in patch]


def _turn() -> asyncio.Semaphore:
    """Each loop has its own turns, so one that is blocked cannot keep them from another."""
    loop = asyncio.get_running_loop()
    if getattr(_this_thread, "loop", None) is not loop:
        _this_thread.loop, _this_thread.turns = loop, asyncio.Semaphore(AT_ONCE)
    turns: asyncio.Semaphore = _this_thread.turns
    return turns
