"""The node models: the source of the published schema and of the checker's vocabulary."""

from __future__ import annotations

from typing import Annotated, Any, Literal, get_args

from pydantic import ConfigDict, Discriminator, Field, Tag

from agentrun_core.document.fields import (
    Count,
    EnvName,
    Model,
    NonBlank,
    NonEmpty,
    Number,
    Object,
    Positive,
    ProviderFields,
    RelativePath,
)
from agentrun_core.document.predicates import Mechanical, Predicate

PROSE_TYPES = ("markdown", "report")

RetryOn = Literal[
    "timeout",
    "http_5xx",
    "http_429",
    "connection",
    "exit",
    "effect_timeout",
    "effect_exit",
    "effect_transport",
    "effect_not_granted",
    "effect_produces_missing",
    "effect_path_escape",
    "effect_code_unsafe",
    "output_invalid",
    "state_invalid",
    "effect_unknown_transport",
]


class BaseNode(Model):
    model_config = ConfigDict(extra="forbid")

    node: str
    metadata: Object | None = None


class Labelled(BaseNode):
    label: str


class Requiring(Labelled):
    requires: list[NonBlank] | None = None


class Chain(BaseNode):
    """Runs its steps in order."""

    node: Literal["chain"] = "chain"
    steps: Annotated[list[Node], Field(min_length=1)]


class Code(Labelled):
    """Runs a JavaScript function of the state."""

    node: Literal["code"] = "code"
    code: str
    as_: NonBlank | None = None


class Generative(Requiring):
    """What every node that a model writes has."""

    instructions: NonBlank
    state: Object | None = None
    sop_section: str | list[str] | None = None
    tools: list[NonBlank] | None = None
    effort: Literal["minimal", "low", "medium", "high"] | None = None
    thinking: Literal["low", "medium", "high"] | None = None


class Override(Model):
    below: Annotated[float, Field(gt=0, lt=1)] = 0.3


class Verify(Model):
    """Questions that a judge must be satisfied on before a submission counts."""

    out: str
    state: Object | None = None
    max_drives: Count = 2
    override: Override | None = None


class Submitting(Generative):
    """A generative node whose submission follows a schema."""

    out: str
    as_: NonBlank | None = None
    verify: Verify | None = None
    tier: Literal["fast", "default", "strong"] | None = None


class Agent(Submitting):
    """A model works, with tools, until it submits a value."""

    node: Literal["agent"] = "agent"
    budget_usd: Positive | None = None
    max_turns: Count | None = None
    context: Literal["fresh", "fork"] = "fresh"
    budget: Any = Field(default=None, description="Accepted and ignored.")


class Decide(Submitting):
    """A model makes a decision."""

    node: Literal["decide"] = "decide"
    samples: Any = Field(default=None, description="Accepted and ignored.")
    vote_field: Any = Field(default=None, description="Accepted and ignored.")


class Extract(Submitting):
    """A model extracts a value."""

    node: Literal["extract"] = "extract"


class Report(Generative):
    """A model writes the run's report, in markdown."""

    node: Literal["report"] = "report"


class ProseArtifact(Generative):
    """Another spelling of `report`."""

    node: Literal["artifact"] = "artifact"
    type: Literal["markdown", "report"]
    path: str | None = None


class FileArtifact(Requiring):
    """Names the file that the run delivers."""

    node: Literal["artifact"] = "artifact"
    type: NonBlank
    path: RelativePath


Deliverable = Report | ProseArtifact | FileArtifact


class Map(Labelled):
    """Runs its body once for each item of a list."""

    node: Literal["map"] = "map"
    items_path: NonEmpty
    body: Node
    as_: NonEmpty
    result_path: NonBlank | None = None
    max_concurrency: Count = 4
    on_item_failure: Literal["stop", "collect"] = "stop"
    failed_as: NonBlank | None = None


class Parallel(Labelled):
    """Runs its branches together, and merges what they write."""

    node: Literal["parallel"] = "parallel"
    branches: Annotated[list[Node], Field(min_length=2)]


class Loop(Labelled):
    """Repeats its body until a predicate holds, up to a bound."""

    node: Literal["loop"] = "loop"
    body: Node
    until: Predicate
    max_iters: Count
    expect_iters: Count | None = None


class Escalate(Labelled):
    """Ends the run as escalated when a predicate holds."""

    node: Literal["escalate"] = "escalate"
    when: Predicate
    kind: NonBlank
    stage: NonBlank
    summary: NonBlank


class Child(Labelled):
    """Runs another document on an input of its own."""

    node: Literal["workflow"] = "workflow"
    label: NonBlank
    workflow: Document
    input: Object
    out: str
    as_: NonBlank


class Branch(Model):
    criteria: str | None = None
    body: Node


class ValueRoute(Requiring):
    """Takes the branch that a string in state names."""

    node: Literal["route"] = "route"
    value_path: NonBlank
    branches: Annotated[dict[NonBlank, Branch], Field(min_length=2)]
    otherwise: str | None = None
    as_: NonBlank | None = None


class Unsure(Model):
    branch: str
    gte: Annotated[float, Field(gt=0, le=1)]


class JudgedRoute(Requiring, ProviderFields):
    """Takes the branch that a judge chooses."""

    model_config = ConfigDict(extra="forbid")

    node: Literal["route"] = "route"
    state: Annotated[Object, Field(min_length=1)]
    instructions: NonBlank
    branches: Annotated[dict[str, Branch], Field(min_length=2, max_length=240)]
    unsure: Unsure | None = None
    as_: NonBlank | None = None


class Judgment(Requiring, ProviderFields):
    model_config = ConfigDict(extra="forbid")

    as_: NonBlank


class Judge(Judgment):
    """Asks a judge the questions of a schema."""

    node: Literal["judge"] = "judge"
    state: Annotated[Object, Field(min_length=1)]
    out: str


class Pick(Judgment):
    """Asks a judge to choose one item of a list."""

    node: Literal["pick"] = "pick"
    items_path: NonBlank
    describe: NonBlank
    instructions: NonBlank
    state: Object | None = None
    allow_none: bool = False


class Keep(Model):
    path: str
    gte: Number | None = None


class Sift(Judgment):
    """Asks a judge about each item of a list, and keeps those that pass."""

    node: Literal["sift"] = "sift"
    items_path: NonBlank
    out: str
    describe: NonBlank | None = None
    state: Object | None = None
    keep: Keep | None = None


class Retry(Model):
    attempts: Count
    backoff_s: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1
    on: list[RetryOn] | None = None


class Poll(Model):
    until: Mechanical
    fail_when: Mechanical | None = None
    interval_s: Annotated[float, Field(ge=0.1, allow_inf_nan=False)]
    deadline_s: Positive


class Call(Requiring):
    """What the three transports share."""

    node: Literal["call"] = "call"
    via: str
    as_: NonBlank
    deadline_s: Positive
    retry: Retry | None = None
    poll: Poll | None = None
    where: Literal["sandbox"] | None = None


class ToolCall(Call):
    """Calls one of the host's tools."""

    via: Literal["tool"] = "tool"
    tool: NonBlank
    args: Object | None = None
    out: str


class ExecutorCall(Call):
    """Has the host run JavaScript that may call tools."""

    via: Literal["executor"] = "executor"
    code: str
    input: Object | None = None
    out: str


class ShellCall(Call):
    """Has the host run a shell command."""

    via: Literal["shell"] = "shell"
    command: NonBlank
    env: dict[EnvName, str] | None = None
    produces: Annotated[list[RelativePath], Field(min_length=1)] | None = None


class Input(Model):
    schema_id: str


class Output(Model):
    schema_id: str
    path: str | None = None


class Document(Model):
    """A Workflow v2 document."""

    v: Literal[2]
    name: NonEmpty
    schemas: Object
    input: Input | None = None
    output: Output
    root: Node


def form_of(node: Any) -> str | None:
    """The kind of a node, with its variant where a kind has several: `call:shell`."""
    if isinstance(node, BaseNode):
        return _FORMS.get(type(node))
    kind = node.get("node") if isinstance(node, dict) else None
    if kind == "artifact":
        return "artifact:prose" if node.get("type") in PROSE_TYPES else "artifact:file"
    if kind == "route":
        return "route:value" if "valuePath" in node else "route:judged"
    if kind == "call":
        return f"call:{node.get('via')}"
    return kind if isinstance(kind, str) and ":" not in kind else None


Node = Annotated[
    Annotated[Chain, Tag("chain")]
    | Annotated[Code, Tag("code")]
    | Annotated[Agent, Tag("agent")]
    | Annotated[Decide, Tag("decide")]
    | Annotated[Extract, Tag("extract")]
    | Annotated[Report, Tag("report")]
    | Annotated[ProseArtifact, Tag("artifact:prose")]
    | Annotated[FileArtifact, Tag("artifact:file")]
    | Annotated[Map, Tag("map")]
    | Annotated[Parallel, Tag("parallel")]
    | Annotated[Loop, Tag("loop")]
    | Annotated[Escalate, Tag("escalate")]
    | Annotated[Child, Tag("workflow")]
    | Annotated[ValueRoute, Tag("route:value")]
    | Annotated[JudgedRoute, Tag("route:judged")]
    | Annotated[Judge, Tag("judge")]
    | Annotated[Pick, Tag("pick")]
    | Annotated[Sift, Tag("sift")]
    | Annotated[ToolCall, Tag("call:tool")]
    | Annotated[ExecutorCall, Tag("call:executor")]
    | Annotated[ShellCall, Tag("call:shell")],
    Discriminator(form_of),
]

NODE_MODELS: dict[str, type[BaseNode]] = {
    tag.tag: model for model, tag in map(get_args, get_args(get_args(Node)[0]))
}
"""Each model by its form."""

NODE_KINDS = tuple(dict.fromkeys(form.partition(":")[0] for form in NODE_MODELS))
_FORMS = {model: form for form, model in NODE_MODELS.items()}
