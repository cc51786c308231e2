"""The engine seam: where one step runs. This one runs everything in place."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from agentrun_core.document.values import JsonObject
from agentrun_core.host.calling import call, in_thread

if TYPE_CHECKING:
    from agentrun_core.execution.delivery import Delivery
    from agentrun_core.execution.fan_out import FanOut
    from agentrun_core.execution.observers import Visit

T = TypeVar("T")


class Engine:
    """Each line of execution has an engine, which may give others to the lines that it starts."""

    def step(self, visit: Visit, work: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        """Runs an agent, judgment or call step that the journal does not already hold."""
        return work()

    def call(
        self, visit: Visit, fn: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Awaitable[Any]:
        """Calls one of the host's callables, from within a step's work."""
        return call(fn, *args, **kwargs)

    def child(
        self, visit: Visit, input: JsonObject, work: Callable[[Engine], Awaitable[JsonObject]]
    ) -> Awaitable[JsonObject]:
        """Runs a child workflow, and gives `{"output": value}`, or `{}` if it has none."""
        return work(self)

    async def fan_out(self, visit: Visit, fan: FanOut) -> None:
        """Runs the items of a map, or the branches of a parallel."""

        async def lane() -> None:
            while (index := fan.take()) is not None:
                await fan.run(index, self)

        await fan.in_lanes(lane)

    async def deliver(self, delivery: Delivery) -> JsonObject:
        """Delivers the root's artifact, and gives what the receipt adds to its description."""
        return {"url": await in_thread(delivery.store)}
