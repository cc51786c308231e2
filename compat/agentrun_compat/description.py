"""The JSON file in which a team describes its own host."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, ValidationError
from pydantic_core import ErrorDetails

from agentrun_compat.profile import NAMED_FEATURES, NODE_COUNT, Bound, Gap, Layer, Profile, Support
from agentrun_compat.releases import ROW_OF
from agentrun_compat.report import Severity
from agentrun_compat.vocabulary import SECTIONS, Section
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.values import JsonObject, json_type
from agentrun_core.errors import WorkflowError


class ProfileError(WorkflowError):
    code = "profile_invalid"

    def __init__(self, source: str, problems: Iterable[str]) -> None:
        listed = "".join(f"\n  - {problem}" for problem in problems)
        super().__init__(f"the host profile {source} is invalid:{listed}")


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", defer_build=True)


class Shortfall(_Strict):
    """A feature that the host lacks, in the words that a report should use."""

    severity: Severity
    reason: str
    fix: str = ""


class Ceiling(_Strict):
    """A bound, with what happens above it."""

    max: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    severity: Severity = "refused"
    reason: str = ""


def _by_json_type(expected: str) -> Discriminator:
    """Picks a union's member by JSON type, so that a mistake gets one message."""
    return Discriminator(_tag_of, custom_error_type="shape", custom_error_message=expected)


def _tag_of(value: Any) -> str:
    return f"<{json_type(value)}>"


_TAGS = ("<boolean>", "<string>", "<number>", "<array>", "<object>")

Statement = Annotated[
    Annotated[bool, Tag("<boolean>")]
    | Annotated[Literal["unknown"], Tag("<string>")]
    | Annotated[Shortfall, Tag("<object>")],
    _by_json_type('should be true, false, "unknown" or an object with severity and reason'),
]
Statements = Annotated[
    Annotated[list[str], Tag("<array>")] | Annotated[dict[str, Statement], Tag("<object>")],
    _by_json_type("should be a list of all the supported names, or an object of changes by name"),
]
Limit = Annotated[
    Annotated[float, Field(ge=0, allow_inf_nan=False), Tag("<number>")]
    | Annotated[Ceiling, Tag("<object>")]
    | Annotated[None, Tag("<null>")],
    _by_json_type("should be a number, an object with max, or null to lift the bound"),
]


def _section(description: str) -> Any:
    return Field(default={}, description=description)


class HostProfile(_Strict):
    """What a host supports. A list names all that it supports; an object changes single names."""

    schema_: str = Field(default="", alias="$schema")
    name: str = Field(default="", description="What reports call the host.")
    extends: str | None = Field(
        default=None,
        description="A built-in profile. Without one, whatever is not stated is unknown.",
    )
    node_kinds: Statements = _section("Such as artifact.")
    fields: Statements = _section("Such as agent.max_turns, *.sopSection or agent.context=fork.")
    predicates: Statements = _section("Such as quote_missing.")
    transports: Statements = _section("tool, executor and shell.")
    behaviours: Statements = _section("Such as composed_recovery or optional_placeholder.")
    tools: Statements = _section("What a call may name. Patterns such as mcp:* are allowed.")
    agent_tools: Statements = _section("What a generative node may name. By default, tools.")
    providers: Statements = _section("What provider may name.")
    model_required: list[str] = Field(default=[], description="Providers with no default model.")
    bounds: dict[str, Limit] = _section("The most nodes, or the most that a field may hold.")
    caveats: list[str] = Field(default=[], description="Printed with every report.")


def profile_schema() -> JsonObject:
    """The JSON Schema of a host profile."""
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **HostProfile.model_json_schema()}


def read_description(value: object, source: str) -> HostProfile:
    try:
        description = HostProfile.model_validate(value)
    except ValidationError as error:
        raise ProfileError(source, map(_explain, error.errors())) from None
    if problems := _misspellings(description):
        raise ProfileError(source, problems)
    return description


def described(description: HostProfile, base: Profile) -> Profile:
    """The base, as the description changes it."""
    layer = {section: _supports(getattr(description, section)) for section in SECTIONS}
    if "agent_tools" not in description.model_fields_set:
        layer["agent_tools"] = layer["tools"]
    bounds = dict(base.bounds)
    for pattern, limit in description.bounds.items():
        for name in _matching(pattern, _boundable()):
            if limit is None:
                bounds.pop(name, None)
            else:
                bounds[name] = Bound(**dict(limit)) if isinstance(limit, Ceiling) else Bound(limit)
    return dataclasses.replace(
        base,
        name=description.name or base.name,
        layers=(layer, _implied(layer), *base.layers),
        bounds=bounds,
        model_required=(*base.model_required, *description.model_required),
        caveats=(*base.caveats, *description.caveats),
    )


def _implied(layer: Layer) -> Layer:
    """A host that has a later addition, such as `not`, has the fields that came with it."""
    fields = {
        feature.name: True
        for feature, row in ROW_OF.items()
        for parent in feature.parents()
        if layer[parent.section].get(parent.name) is True and ROW_OF[parent].first == row.first != 1
    }
    return {"fields": fields}


def _supports(statements: Statements) -> dict[str, Support]:
    if isinstance(statements, list):
        return {**dict.fromkeys(statements, True), "*": "*" in statements}
    return {name: _support(statement) for name, statement in statements.items()}


def _support(statement: Statement) -> Support:
    if isinstance(statement, Shortfall):
        return Gap(**dict(statement))
    return None if statement == "unknown" else statement


def _explain(error: ErrorDetails) -> str:
    keys = [str(key) for key in error["loc"] if key not in _TAGS]
    field = ".".join(keys)
    if not keys:
        return f"a profile should be an object, not {json_type(error['input'])}"
    if error["type"] == "extra_forbidden":
        known = HostProfile.model_fields if len(keys) == 1 else ("severity", "reason", "fix", "max")
        return f"{field} is not a field of a profile{did_you_mean(keys[-1], known)}"
    if error["type"] == "missing":
        return f"{field} is missing"
    if error["type"] == "literal_error" and error["loc"][-1] == "<string>":
        return f'{field} should be true, false or "unknown"'
    return f"{field} {error['msg'].removeprefix('Input ')}"


def _misspellings(description: HostProfile) -> list[str]:
    """A restriction that matches nothing would pass documents which the host refuses.

    A host may have kinds, fields, predicates and transports of its own, so it may claim any.
    """
    stated: list[tuple[str, Iterable[str], list[str]]] = [
        ("bounds", description.bounds, _boundable())
    ]
    for section in SECTIONS:
        if known := _names(section):
            supports = _supports(getattr(description, section))
            names = [k for k, v in supports.items() if v is not True or section == "behaviours"]
            stated.append((section, names, known))
    return [
        f'{section} has no "{name}"{did_you_mean(name, known)}'
        for section, names, known in stated
        for name in names
        if not _matching(name, known)
    ]


def _names(section: Section) -> list[str]:
    return [feature.name for feature in NAMED_FEATURES if feature.section == section]


def _boundable() -> list[str]:
    return [NODE_COUNT, *_names("fields")]


def _matching(pattern: str, names: list[str]) -> list[str]:
    return [name for name in names if fnmatchcase(name, pattern)]
