"""Checking and running the function of a `code` node."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from agentrun_core.document.values import ABSENT, MAX_DEPTH, MAX_SAFE_INTEGER, JsonObject
from agentrun_core.errors import WorkflowCodeError
from agentrun_core.sandbox.processes import POOL, SandboxEnded

Changes = dict[str, list[Any]]
"""For each key, `[value]` if it is written and `[]` if it is removed."""

_LONG_DIGITS = re.compile(r"\d{16}")
_OUT_OF_MEMORY = ("null", "", "InternalError: out of memory", "InternalError: string too long")
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Sandbox:
    """Runs each job in a new context, under these caps."""

    def __init__(self, seconds: float, megabytes: int) -> None:
        self._seconds = seconds
        self._megabytes = int(megabytes)

    async def fault_in(self, source: str) -> str | None:
        """Why the source is not a synchronous function. The function is not called."""
        try:
            await self._job({"do": "check", "source": source}, {}, "")
        except WorkflowCodeError as error:
            return error.detail or error.summary
        return None

    async def run(
        self, source: str, state: JsonObject, *, key: str, merge: bool, sop: str
    ) -> Changes:
        """What the function changed in place, overlaid with what its return value writes.

        With `merge`, a returned object writes its own keys. Anything else is written at `key`.
        """
        job = {"do": "run", "source": source, "key": key, "merge": merge}
        reply = await self._job(job, state, sop)
        return {key: value for key, *value in reply["changes"]}

    async def _job(self, job: JsonObject, state: JsonObject, sop: str) -> JsonObject:
        process = await POOL.acquire()
        reusable = False
        try:
            line = f"{self._seconds} {self._megabytes} {_encode(job)}"
            while not (message := await process.exchange(line.encode())).startswith(b"="):
                line = _answer(message, state, sop)
            reply: JsonObject = json.loads(message[1:])
            reusable = reply.get("fault") not in _OUT_OF_MEMORY
        except SandboxEnded as ended:
            if ended.out_of_time:
                raise self._over(f"{self._seconds:g} s of processor time", "code_seconds") from None
            raise WorkflowCodeError(f"the code crashed its sandbox; {ended}") from None
        except RecursionError:
            raise WorkflowCodeError(f"the result nests deeper than {MAX_DEPTH} levels") from None
        finally:
            POOL.release(process, reusable=reusable)
        if not reusable:
            raise self._over(f"{self._megabytes} MB of memory", "code_megabytes")
        if "fault" in reply:
            raise WorkflowCodeError("the code threw", detail=reply["fault"])
        return reply

    @staticmethod
    def _over(cap: str, setting: str) -> WorkflowCodeError:
        return WorkflowCodeError(f"the code went over its limit of {cap} (Limits.{setting})")


def _answer(question: bytes, state: JsonObject, sop: str) -> str:
    if question.startswith(b"n"):
        return _encode(list(state))
    if question.startswith(b"s"):
        return _encode(sop)
    key = json.loads(question[1:])
    if (value := state.get(key, ABSENT)) is ABSENT:
        return ""
    text = _encode(value)
    if _LONG_DIGITS.search(text) and (integers := list(_unsafe_integers(value, [key]))):
        return f"{text}\t{_encode(integers)}"
    return text


def _unsafe_integers(value: Any, path: list[str | int]) -> Iterator[tuple[list[str | int], str]]:
    if type(value) is int and abs(value) > MAX_SAFE_INTEGER:
        yield path, str(value)
    elif type(value) in (dict, list):
        for key, member in value.items() if type(value) is dict else enumerate(value):
            yield from _unsafe_integers(member, [*path, key])
