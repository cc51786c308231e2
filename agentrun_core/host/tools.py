"""Tools, and what a tool can learn about the call that it is serving."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from agentrun_core.document.values import JsonObject
from agentrun_core.host.workspace import Workspace

Effect = Literal["read", "idempotent", "write"]


@dataclass(frozen=True, slots=True)
class Tool:
    """A sync or async function that gets a call's arguments as keywords."""

    fn: Callable[..., Any]
    effect: Effect = "write"
    """`read` and `idempotent` calls may be sent again. A `write` never is, unless it failed
    in a way that is known to have changed nothing."""
    _: KW_ONLY
    description: str | None = None
    parameters: JsonObject | None = None
    """The JSON Schema of the arguments, for models. By default it comes from the signature."""
    paths: Sequence[str] | None = None
    """The arguments that name files which the tool writes. Each is checked against the write
    grants and passed on as an absolute path. Give `()` for a tool that writes no files."""

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"a tool should be callable, not {type(self.fn).__name__}")
        if self.effect not in get_args(Effect):
            raise ValueError(f"effect should be read, idempotent or write, not {self.effect!r}")
        if isinstance(self.paths, str):
            raise TypeError(f"paths should be a list of argument names: [{self.paths!r}]")


@dataclass(frozen=True, slots=True)
class GrantedTool:
    """A tool as one step may call it: counted, checked against its grants, and journaled."""

    name: str
    tool: Tool
    dispatch: Callable[[str, Mapping[str, Any]], Awaitable[Any]]

    async def __call__(self, /, **arguments: Any) -> Any:
        return await self.dispatch(self.name, arguments)


@dataclass(slots=True)
class CallInfo:
    """The call in progress."""

    label: str
    execution_path: str
    tool: str
    effect: Effect
    attempt: int
    """Counts from 1."""
    deadline: float
    """On the clock of `time.monotonic`."""
    _key: Callable[[], str]
    _workspace: Workspace

    @property
    def idempotency_key(self) -> str:
        """Unique to this call of this run, and the same on every attempt and resume."""
        return self._key()

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    @property
    def workspace(self) -> Path:
        """The run's folder, which is made on first use."""
        return self._workspace.folder


CURRENT_CALL: ContextVar[CallInfo] = ContextVar("agentrun_current_call")


def current_call() -> CallInfo:
    """Inside a tool: its idempotency key, attempt, deadline and workspace."""
    try:
        return CURRENT_CALL.get()
    except LookupError:
        raise RuntimeError("current_call() works only inside a tool that a run called") from None
