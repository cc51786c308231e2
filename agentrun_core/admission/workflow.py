"""A document that has been validated and frozen."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic

from typing_extensions import TypeVar

from agentrun_core.admission.validation import document_issues
from agentrun_core.document import nodes as n
from agentrun_core.document.files import FilePath, read_json
from agentrun_core.document.json_text import pin_of, pretty
from agentrun_core.document.parsing import parse_document
from agentrun_core.document.sources import compiler_for
from agentrun_core.document.values import JsonObject, clone
from agentrun_core.errors import PinMismatchError, WorkflowInvalidError
from agentrun_core.host.tools import Tool

InputT = TypeVar("InputT", default=Mapping[str, Any])
OutputT = TypeVar("OutputT", default=Any)


@dataclass(frozen=True, slots=True)
class Bindings:
    """What travels beside a document. None of it is part of the pin."""

    tools: Mapping[str, Tool] = field(default_factory=dict)
    """Tools that come with the workflow. A host's tool of the same name wins."""
    decode_output: Callable[[Any], Any] | None = None
    """Turns the JSON output into the value that `result.output` holds."""
    sources: Mapping[str, str] = field(default_factory=dict)
    """By a node's JSON Pointer, where it was written: `notes.flow:12:5`."""


class Workflow(Generic[InputT, OutputT]):
    """A valid document. Make one with `load_workflow` or `define_workflow`."""

    def __init__(self, document: object, bindings: Bindings | None = None) -> None:
        parsed = parse_document(document)
        if (issues := document_issues(parsed)) or parsed.document is None:
            raise WorkflowInvalidError(parsed.name, issues)
        self._json: JsonObject = parsed.json
        self._document = parsed.document
        self._bindings = bindings or Bindings()

    @property
    def name(self) -> str:
        return self._document.name

    @property
    def pin(self) -> str:
        """The SHA-256 that identifies this document on every host."""
        return self._pin

    @cached_property
    def _pin(self) -> str:
        return pin_of(self._json)

    @property
    def document(self) -> n.Document:
        """The parsed document, to be read and never changed."""
        return self._document

    @property
    def bindings(self) -> Bindings:
        return self._bindings

    def to_dict(self) -> JsonObject:
        return clone(self._json)

    def to_json(self) -> str:
        return pretty(self._json) + "\n"

    def require_pin(self, pin: str | None) -> None:
        if pin is not None and pin.strip().lower() != self.pin:
            raise PinMismatchError(pin, self.pin)

    def __repr__(self) -> str:
        return f"<Workflow {self.name!r} {self.pin[:12]}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Workflow, (self._json, self._bindings)


def load_workflow(source: FilePath | Mapping[str, Any], *, pin: str | None = None) -> Workflow:
    """Loads a JSON file, a `.flow` file or a mapping. With `pin`, any other document is refused."""
    if not isinstance(source, str | os.PathLike):
        workflow: Workflow = Workflow(source)
    elif compile_source := compiler_for(source):
        workflow = compile_source(source)
    else:
        workflow = Workflow(read_json(source))
    workflow.require_pin(pin)
    return workflow
