"""Secret blocks as arguments of a tool."""

from __future__ import annotations

import functools
import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from prefect.blocks.system import Secret

from agentrun_core.document.templates import strings_in
from agentrun_core.document.values import JsonObject, import_value
from agentrun_core.errors import AdapterError, WorkflowError
from agentrun_core.host.calling import is_async

_MASK = "********"


def with_secrets(**blocks: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Loads each named Secret block at each call, and passes its value as that argument.

    The values are masked in what the tool returns and raises. Put this below `@task`.
    """

    def decorate(fn: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(fn)
        async def async_tool(*args: Any, **kwargs: Any) -> Any:
            load: Any = Secret.aload
            values = {name: (await load(block)).get() for name, block in blocks.items()}
            with _masking(values) as masked:
                return masked(import_value(await fn(*args, **kwargs, **values)))

        @functools.wraps(fn)
        def sync_tool(*args: Any, **kwargs: Any) -> Any:
            load: Any = Secret.load
            values = {name: load(block, _sync=True).get() for name, block in blocks.items()}
            with _masking(values) as masked:
                return masked(import_value(fn(*args, **kwargs, **values)))

        tool: Any = async_tool if is_async(fn) else sync_tool
        signature = inspect.signature(fn)
        visible = [p for p in signature.parameters.values() if p.name not in blocks]
        tool.__signature__ = signature.replace(parameters=visible)  # models never see them
        return tool  # type: ignore[no-any-return]

    return decorate


@contextmanager
def _masking(values: JsonObject) -> Iterator[Callable[[Any], Any]]:
    texts = sorted(filter(None, strings_in(values)), key=len, reverse=True)

    def masked(value: Any) -> Any:
        if isinstance(value, str):
            return functools.reduce(lambda text, secret: text.replace(secret, _MASK), texts, value)
        if isinstance(value, dict):
            return {masked(key): masked(member) for key, member in value.items()}
        return [masked(member) for member in value] if isinstance(value, list) else value

    try:
        yield masked
    except Exception as error:
        told = "".join(traceback.format_exception(error))
        if masked(told) == told:
            raise
        if isinstance(error, WorkflowError):
            clean = error.redacted()
            clean.summary, clean.detail = masked(error.summary), masked(error.detail)
            clean.args = (clean.summary,)
        else:
            clean = AdapterError(
                f"the host raised {type(error).__name__}", detail=masked(str(error))
            )
        raise clean from None
