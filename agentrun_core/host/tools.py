"""Tools, and what a tool can learn about the call that it is serving."""

from __future__ import annotations

import inspect
import os
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Final, Literal, get_args

from agentrun_core.document.values import JsonObject, import_value
from agentrun_core.host.workspace import Workspace

Effect = Literal["read", "idempotent", "write"]


class Conversion:
    """Between a run's JSON and the values of a tool's function. By default those are JSON too."""

    def arguments(self, given: JsonObject) -> JsonObject:
        return given

    def result(self, returned: Any) -> Any:
        """A private, plain copy. Raises `NotJsonError` if there is none."""
        return import_value(returned)


AS_IS: Final = Conversion()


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
    grants and passed on as an absolute path. Give `()` for a tool that writes no files.
    The paths of a `read` tool are only kept inside the workspace."""
    conversion: Conversion = field(default=AS_IS, repr=False, compare=False)
    """Beside the function and not around it, so that an engine sees what the function is."""
    _signature: inspect.Signature = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"a tool should be callable, not {type(self.fn).__name__}")
        if self.effect not in get_args(Effect):
            raise ValueError(f"effect should be read, idempotent or write, not {self.effect!r}")
        if isinstance(self.paths, str):
            raise TypeError(f"paths should be a list of argument names: [{self.paths!r}]")
        object.__setattr__(self, "_signature", _signature_of(self.fn))
        try:  # a misspelt name would leave the real argument unchecked
            self._signature.bind_partial(**dict.fromkeys(self.paths or ()))
        except TypeError as error:
            raise ValueError(f"paths should name arguments of the tool, which {error}") from None

    def layers(self) -> Iterator[Callable[..., Any]]:
        """The function, and each one that a `partial` or a decorator is known to wrap."""
        fn: Any = self.fn
        while fn is not None:
            yield fn
            wrapped = getattr(fn, "__dict__", {}).get("__wrapped__")
            fn = fn.func if isinstance(fn, partial) else wrapped

    @property
    def own_retries(self) -> int:
        """How often the function says that it tries again by itself, as a Prefect task can."""
        declared = (getattr(layer, "retries", 0) for layer in self.layers())
        return max((count for count in declared if type(count) is int), default=0)

    def complete(self, arguments: JsonObject) -> JsonObject:
        """The arguments, with the default of each path that they leave out.

        Raises TypeError if the function cannot be called with them.
        """
        self._signature.bind(**arguments)
        defaults = {
            name: os.fspath(parameter.default)
            for name in self.paths or ()
            if (parameter := self._signature.parameters.get(name))
            and isinstance(parameter.default, str | os.PathLike)
        }
        return defaults | arguments


def _signature_of(fn: Callable[..., Any]) -> inspect.Signature:
    with suppress(ValueError):  # some builtins have none
        return inspect.signature(fn, follow_wrapped=False)  # a decorator may supply arguments
    return inspect.signature(lambda **_: None)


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
