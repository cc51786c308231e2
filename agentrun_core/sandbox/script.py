"""Running an executor's script: the body of an async function that can call tools."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from agentrun_core.document.values import JsonObject
from agentrun_core.errors import (
    AdapterError,
    EffectFailure,
    WorkflowError,
    WorkflowOutputInvalidError,
)
from agentrun_core.sandbox.jobs import Caps, decode, encode, run_job, value_text

Tools = Mapping[str, Callable[..., Awaitable[Any]]]


async def run_script(caps: Caps, source: str, input: JsonObject, tools: Tools) -> Any:
    """The script's result. A tool's failure that the script does not catch is raised as it was.

    It takes no turn from `code` steps, since it may spend most of its time waiting for tools.
    """
    calls = _Calls(tools)
    job = {"tools": list(tools), "input": value_text(input)}
    try:
        reply = await run_job(caps, "script", source, job, calls.answer)
    finally:
        await calls.close()
    if "failed" in reply:
        raise calls.failures[reply["failed"]]
    return reply["value"]


class _Calls:
    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._unanswered: dict[int, asyncio.Task[str]] = {}
        self.failures: dict[int, WorkflowError] = {}

    async def answer(self, question: bytes) -> str:
        """Starts the calls that the script has made, and gives the first outcome that is known."""
        for number, name, arguments in decode(question):
            self._unanswered[number] = asyncio.create_task(self._call(number, name, arguments))
        await asyncio.wait(self._unanswered.values(), return_when=asyncio.FIRST_COMPLETED)
        first = next(number for number, task in self._unanswered.items() if task.done())
        return self._unanswered.pop(first).result()

    async def _call(self, number: int, name: str, arguments: JsonObject) -> str:
        try:
            return encode({"id": number, "value": value_text(await self._tools[name](**arguments))})
        except (EffectFailure, AdapterError, WorkflowOutputInvalidError) as error:
            self.failures[number] = error
            return encode({"id": number, "error": {"code": error.code, "message": str(error)}})

    async def close(self) -> None:
        for task in self._unanswered.values():
            task.cancel()
        await asyncio.gather(*self._unanswered.values(), return_exceptions=True)
