"""What the host's callables are asked. Nothing in a request can change the run's state."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

from agentrun_core.document.json_text import stringify
from agentrun_core.document.questions import Questions
from agentrun_core.document.schemas import Schema
from agentrun_core.document.values import JsonObject, clone
from agentrun_core.host.tools import GrantedTool


class Item(NamedTuple):
    """The map item that a step belongs to."""

    label: str
    """The map's label."""
    index: int  # type: ignore[assignment]


@dataclass(frozen=True, slots=True)
class Review:
    accepted: bool
    message: str = ""
    """What to tell the model, when it is not accepted."""


@dataclass(kw_only=True)
class Request:
    label: str
    execution_path: str
    item: Item | None = None
    _state: JsonObject = field(repr=False)

    @cached_property
    def state(self) -> JsonObject:
        """The part of state that the node passes on. It is copied when first read."""
        return clone(self._state)


class Conversation(Protocol):
    """The run's side of one generative step."""

    async def review(self, candidate: Any) -> Review: ...

    def reject(self, problem: str) -> None: ...

    def begin_turn(self) -> None: ...

    def report(self, usage: JsonObject, model: str | None, provider: str | None) -> None: ...


@dataclass(kw_only=True)
class AgentRequest(Request):
    """Asks for a submission that fits `schema`."""

    kind: Literal["agent", "decide", "extract", "report"]
    instructions: str
    system: list[str]
    """The SOP sections, the host's skill text, the instructions, then the policy's blocks."""
    tools: Mapping[str, GrantedTool]
    feedback: list[str]
    """Why the previous submission was refused. Empty at first."""
    previous: Any = None
    """The submission that `feedback` is about."""
    profile: str | None = None
    tier: str | None = None
    effort: str | None = None
    thinking: str | None = None
    budget_usd: float | None = None
    max_turns: int | None = None
    context: Literal["fresh", "fork"] = "fresh"
    _schema: Schema = field(repr=False)
    _conversation: Conversation = field(repr=False)

    @cached_property
    def schema(self) -> JsonObject:
        return clone(self._schema.json)

    @cached_property
    def user(self) -> str:
        """`state` as compact JSON: the user message."""
        return stringify(self._state)

    async def review(self, candidate: Any) -> Review:
        """Checks a candidate against the schema and `verify` without ending the conversation.

        Raises once the step has no repairs or drives left.
        """
        return await self._conversation.review(candidate)

    def reject(self, problem: str) -> None:
        """Spends a repair on a reply that held no candidate at all. Raises if none is left."""
        self._conversation.reject(problem)

    def begin_turn(self) -> None:
        """Call before each model request. Raises if a turn, token or cost limit forbids it."""
        self._conversation.begin_turn()

    def report_usage(
        self,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cost_usd: float | None = None,
        model: str | None = None,
        provider: str | None = None,
        traced: bool = False,
    ) -> None:
        """Call after each model request, with what that one request used.

        `traced` says that the request has a span of its own, which already counts the tokens.
        """
        usage = {"input_tokens": input_tokens, "output_tokens": output_tokens, "cost_usd": cost_usd}
        self._conversation.report({**usage, "traced": traced}, model, provider)


@dataclass(kw_only=True)
class JudgeRequest(Request):
    """Asks for `{"answers": {id: answer}}`, and optionally model, usage, cost_usd and evidence."""

    kind: Literal["judge", "pick", "sift", "route", "ask"]
    provider: str | None = None
    model: str | None = None
    evidence: str | None = None
    timeout_s: float | None = None
    images: dict[str, str] = field(default_factory=dict)
    """Token to file. Each file is an absolute path inside the run's workspace."""
    _questions: Questions = field(repr=False)
    _charge: Callable[[JsonObject], None] = field(repr=False)

    @cached_property
    def questions(self) -> Questions:
        return clone(self._questions)

    def report_usage(
        self,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cost_usd: float | None = None,
        traced: bool = False,
    ) -> None:
        """In place of the reply's `usage` and `cost_usd`. It counts even if the judge fails."""
        usage = {"input_tokens": input_tokens, "output_tokens": output_tokens, "cost_usd": cost_usd}
        self._charge({**usage, "traced": traced})


@dataclass(kw_only=True)
class ShellRequest(Request):
    """Asks for `{code, stdout, stderr, truncated?}`. `current_call()` has the workspace."""

    command: str
    env: dict[str, str]
    produces: list[str]
    polled: bool = False
    """Whether the document tests the result with `poll`."""


@dataclass(kw_only=True)
class ExecutorRequest(Request):
    """Asks for the result of JavaScript that has `tools` and `input` (here `state`) in scope."""

    code: str
    schema: JsonObject
    tools: Mapping[str, GrantedTool]


@dataclass(kw_only=True)
class CodeRequest(Request):
    """Asks a host that runs `code` nodes itself for the function's return value."""

    code: str
    sop: str


@dataclass(frozen=True, slots=True)
class Escalation:
    """Why a run stopped for a person."""

    kind: str
    stage: str
    summary: str
    label: str
    execution_path: str
    state: JsonObject = field(repr=False)
    source: str | None = None
    """Where the gate was written, for a document compiled from other source."""

    def __str__(self) -> str:
        source = f" ({self.source})" if self.source else ""
        return f'Escalated at "{self.label}"{source} as {self.kind}: {self.summary}'

    def to_json(self) -> JsonObject:
        return {
            "kind": self.kind,
            "stage": self.stage,
            "summary": self.summary,
            "label": self.label,
            "execution_path": self.execution_path,
            **({"source": self.source} if self.source else {}),
        }


@dataclass(frozen=True, slots=True)
class Approval:
    """A person's answer to an escalation."""

    approved: bool
    note: str = ""
