"""Executor calls: sandboxed JavaScript that can call the tools that its step was granted."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from typing import Any

from agentrun_core.errors import AdapterError, EffectFailure, WorkflowCodeError
from agentrun_core.host.limits import Limits
from agentrun_core.host.requests import ExecutorRequest
from agentrun_core.host.tools import current_call
from agentrun_core.sandbox.jobs import Caps
from agentrun_core.sandbox.script import run_script


@dataclass(frozen=True, slots=True, kw_only=True)
class Executor:
    """For `Host(executor=Executor())`. The code calls a tool as `await tools.name({...})`."""

    code_seconds: float = 5
    """Processor time for one script. Waiting for tools counts only against the call's deadline."""
    code_megabytes: int = 256

    def __post_init__(self) -> None:
        Limits(code_seconds=self.code_seconds, code_megabytes=self.code_megabytes)  # checks them

    async def __call__(self, request: ExecutorRequest) -> Any:
        # A script changes nothing except through its tools, and the run counts those writes.
        caps = Caps(self.code_seconds, self.code_megabytes, "Executor(code_{}=...)")
        try:
            return await run_script(caps, request.code, request.state, request.tools)
        except EffectFailure as failure:
            failure.changed = False
            raise
        except (WorkflowCodeError, AdapterError) as error:
            unchanged = EffectFailure(error.detail, code=error.code, changed=False)
            unchanged.summary, unchanged.item_failure = error.summary, error.item_failure
            raise unchanged from error.__cause__
        except asyncio.CancelledError:
            if current_call().seconds_left:
                raise
            message = "the script did not finish before its deadline"
            raise EffectFailure(message, retry_class="timeout", changed=False) from None
