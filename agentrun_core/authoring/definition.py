"""`define_workflow`, and the types that it infers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, overload

from agentrun_core.admission.workflow import Bindings, Workflow
from agentrun_core.authoring.conversion import OutputDecoder
from agentrun_core.authoring.emitting import Emitter
from agentrun_core.authoring.nodes import Step

InputT = TypeVar("InputT")
OutputT = TypeVar("OutputT")

Schemas = Mapping[str, Any]
"""Ids to pydantic models, other types that pydantic knows, or raw JSON Schemas."""


@overload
def define_workflow(
    *,
    name: str,
    schemas: Schemas | None = None,
    input: type[InputT],
    output: type[OutputT] | tuple[type[OutputT], str],
    steps: Sequence[Step],
) -> Workflow[InputT, OutputT]: ...
@overload
def define_workflow(
    *,
    name: str,
    schemas: Schemas | None = None,
    input: type[InputT],
    output: str | tuple[str, str],
    steps: Sequence[Step],
) -> Workflow[InputT, Any]: ...
@overload
def define_workflow(
    *,
    name: str,
    schemas: Schemas | None = None,
    input: str | None = None,
    output: type[OutputT] | tuple[type[OutputT], str],
    steps: Sequence[Step],
) -> Workflow[Any, OutputT]: ...
@overload
def define_workflow(
    *,
    name: str,
    schemas: Schemas | None = None,
    input: str | None = None,
    output: str | tuple[str, str],
    steps: Sequence[Step],
) -> Workflow[Any, Any]: ...
def define_workflow(
    *,
    name: str,
    schemas: Schemas | None = None,
    input: Any = None,
    output: Any,
    steps: Sequence[Step],
) -> Workflow[Any, Any]:
    """A validated, frozen workflow whose root is a chain of these steps.

    `input` and `output` are each an id in `schemas` or a model, and `output` may be paired with
    the path of its value in the final state. A run takes and returns the models either way, but
    type checkers can follow only the models.
    """
    if not isinstance(schemas, Mapping | None):
        raise TypeError(f"schemas should map ids to schemas, not be a {type(schemas).__name__}")
    if isinstance(output, tuple | list) and len(output) == 2:
        selection = {"schemaId": output[0], "path": output[1]}
    else:
        selection = {"schemaId": output}
    written = {
        "v": 2,
        "name": name,
        "schemas": schemas or {},
        **({} if input is None else {"input": {"schemaId": input}}),
        "output": selection,
        "root": {"node": "chain", "steps": steps},
    }
    emitter = Emitter(name)
    document, table = emitter.document(written, "")
    output_type = table.types.get(str(document["output"]["schemaId"]))
    decoder = None if output_type is None else OutputDecoder(output_type)
    return Workflow(document, Bindings(tools=emitter.tools, decode_output=decoder))
