"""A step's granted tools, as a model is offered them."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice
from typing import Any

import jsonschema_rs
from pydantic import PydanticUserError
from pydantic_ai import Tool, ToolFailed

from agentrun_adapters.models.schemas import api_names, parameters_of
from agentrun_core.document.schemas import MAX_PROBLEMS
from agentrun_core.errors import ProviderError, WorkflowError
from agentrun_core.host.tools import GrantedTool


def offered(granted: Mapping[str, GrantedTool], reserved: Iterable[str]) -> list[Tool[Any]]:
    names = api_names(granted, reserved)
    return [_offer(names[name], tool) for name, tool in granted.items()]


def _offer(name: str, granted: GrantedTool) -> Tool[Any]:
    tool = granted.tool
    try:
        parameters = parameters_of(tool.fn) if tool.parameters is None else tool.parameters
        validator = jsonschema_rs.validator_for(parameters, offline=True, mask="the value")
    except (PydanticUserError, NameError, ValueError, jsonschema_rs.ReferencingError) as error:
        advice = f'give the tool "{granted.name}" a JSON Schema in Tool(parameters=...)'
        raise ProviderError("configuration", f"{advice}: {error}") from error

    async def call(**arguments: Any) -> Any:
        # Checked first, since a write that raises over a bad argument has an unknown outcome.
        if faults := list(islice(validator.iter_errors(arguments), MAX_PROBLEMS)):
            lines = [f"/{'/'.join(map(str, f.instance_path))}: {f.message}" for f in faults]
            raise ToolFailed("\n- ".join(["The arguments do not fit:", *lines]))
        try:
            return await granted(**arguments)
        except WorkflowError as error:  # one that ends the step is raised again at the next turn
            raise ToolFailed(f"{error.summary}: {error.detail}") from error

    documented = tool.fn.func if isinstance(tool.fn, partial) else tool.fn
    return Tool.from_schema(
        call,
        name,
        tool.description or inspect.getdoc(documented),
        parameters,
        sequential=tool.effect != "read",  # an effect's key depends on its position
        strict=False,
    )
