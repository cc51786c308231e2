"""The observer seam: who is told about a run. An observer never changes the outcome."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

from agentrun_core.document.values import ABSENT, JsonObject, clone
from agentrun_core.errors import WorkflowError
from agentrun_core.execution.signals import Escalated
from agentrun_core.host.requests import Item

if TYPE_CHECKING:
    from agentrun_core.document.tree import Place
    from agentrun_core.execution.context import RunContext

logger = logging.getLogger("agentrun")

Status = Literal["running", "ok", "failed", "escalated", "cancelled"]


@dataclass(frozen=True, slots=True)
class Event:
    type: str
    label: str
    detail: JsonObject
    execution_path: str


class Observer:
    """Override any of these. They run on the event loop, and what they raise is only logged."""

    def enter(self, visit: Visit) -> None:
        """Called in the task and context that do the visit's work."""

    def exit(self, visit: Visit) -> None:
        """Called in the same task and context as `enter`."""

    def event(self, event: Event) -> None:
        """Called with the observer's own copy of each event."""


class Visit:
    """One stay in a part of the run. Visits nest as the document does; a chain has none.

    `kind` is a node kind, or one of `run`, `item`, `branch`, `pass`, `decision` (the judge's part
    in a route or a gate), `attempt`, `repair` and `tool` (a call that an agent makes).
    """

    __slots__ = (
        *("_request", "_result", "context", "error", "facts", "item", "kind", "label"),
        *("parent", "path", "place", "replayed", "status", "usage"),
    )

    def __init__(
        self,
        context: RunContext,
        kind: str,
        label: str,
        path: str,
        place: Place,
        parent: Visit | None,
        item: Item | None,
    ) -> None:
        self.context = context
        self.kind = kind
        self.label = label
        self.path = path
        self.place = place
        self.parent = parent
        self.item = item
        self.facts: JsonObject = {}
        """Names, counts and decisions. They never hold prompts, state or results."""
        self.usage: dict[str, float] = {}
        """What a step or decision spent in this attempt, by the field names of `Usage`."""
        self.replayed = False
        self.status: Status = "running"
        self.error: BaseException | None = None
        self._request: Any = ABSENT
        self._result: Any = ABSENT

    def part(self, kind: str, path: str | None = None, **facts: Any) -> Visit:
        """A visit inside this one, to the same node."""
        inner = Visit(
            self.context, kind, self.label, path or self.path, self.place, self, self.item
        )
        inner.facts = facts
        return inner

    def carry(self, request: Any, result: Any) -> None:
        self._request, self._result = request, result

    @property
    def request(self) -> JsonObject | None:
        """What the step asked, if it came so far. It shares values with state: never change it."""
        return None if self._request is ABSENT else self._request

    def content(self) -> JsonObject:
        """Copies of the step's `request` and `result`, for observers that were asked for them."""
        parts = {"request": self._request, "result": self._result}
        return {name: clone(value) for name, value in parts.items() if value is not ABSENT}

    def emit(self, type: str, /, **detail: Any) -> None:
        for observer in self.context.listeners:
            try:
                observer.event(Event(type, self.label, clone(detail), self.path))
            except Exception:
                logger.exception("An observer failed")

    @property
    def source(self) -> str | None:
        return self.context.workflow.bindings.sources.get(self.place.pointer)

    def locate(self, error: WorkflowError) -> WorkflowError:
        """Names this visit on an error, unless a visit inside it already has."""
        if error.execution_path is None and self.parent is not None:
            error.label, error.execution_path = self.label, self.path
            error.stage = error.stage or self.place.label
            error.source = self.source
        return error

    def __enter__(self) -> Self:
        if self.context.observers:
            self._tell("enter", self.context.observers)
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.status, self.error = status_of(error), error
        if isinstance(error, WorkflowError):
            self.locate(error)
        if self.context.observers:
            self._tell("exit", self.context.observers[::-1])

    def _tell(self, method: str, observers: Sequence[Observer]) -> None:
        for observer in observers:
            try:
                getattr(observer, method)(self)
            except Exception:
                logger.exception("An observer failed")


def status_of(error: BaseException | None) -> Status:
    if error is None:
        return "ok"
    if isinstance(error, Escalated):
        return "escalated"
    return "failed" if isinstance(error, Exception) else "cancelled"
