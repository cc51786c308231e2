"""The host object."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

from agentrun_core.document.files import FilePath
from agentrun_core.host.limits import Limits
from agentrun_core.host.policy import Policy
from agentrun_core.host.requests import (
    AgentRequest,
    CodeRequest,
    Escalation,
    ExecutorRequest,
    JudgeRequest,
    ShellRequest,
)
from agentrun_core.host.storage import ArtifactStorage
from agentrun_core.host.tools import Tool


@dataclass(frozen=True, slots=True)
class Provider:
    """A judge that documents can name, and what it can serve."""

    judge: Callable[[JudgeRequest], Any]
    _: KW_ONLY
    models: Collection[str] | None = None
    """None means any."""
    question_types: Collection[str] = ("noul", "choice", "score")
    evidence: bool = False
    images: bool = False
    timeout_s: float = 120


@dataclass(frozen=True, kw_only=True)
class Host:
    """Everything that a document may use. Every callable may be sync or async."""

    agent: Callable[[AgentRequest], Any] | None = None
    """Answers `agent`, `decide`, `extract` and `report` nodes."""
    profiles: Mapping[str, Callable[[AgentRequest], Any]] | None = None
    """Agents by the name in `metadata.flow.agent`. With None, `agent` answers for every name."""
    forks: bool = False
    """Whether the agent can serve `context: "fork"`."""
    judge: Callable[[JudgeRequest], Any] | None = None
    """Answers the questions that name no provider."""
    providers: Mapping[str, Provider] = field(default_factory=dict)
    """Judges by name. Without `judge`, the first is the default."""
    tools: Mapping[str, Tool | Callable[..., Any]] = field(default_factory=dict)
    """A bare function counts as a `write`."""
    default_tools: Collection[str] | None = None
    """What a step that names no tools gets. None means the `read` tools."""
    write_paths: Sequence[str] = ("**",)
    """Patterns, relative to the workspace, of the files that tools may write."""
    shell: Callable[[ShellRequest], Any] | None = None
    executor: Callable[[ExecutorRequest], Any] | None = None
    run_code: Callable[[CodeRequest], Any] | None = None
    """Runs `code` nodes in place of the sandbox."""
    record_calls: bool = False
    """Whether each generative step also writes its tool calls to `<key>$calls`."""
    sop: str = ""
    skill: str = ""
    """Text that every generative step gets before its instructions."""
    limits: Limits = field(default_factory=Limits)
    policy: Policy = field(default_factory=Policy)
    approve: Callable[[Escalation], Any] | None = None
    """Asked when a gate fires. True, or an `Approval` that approves, continues past it."""
    workspace: FilePath | None = None
    """The folder that runs work in. By default each run has its own."""
    storage: ArtifactStorage | FilePath | None = None
    """Where artifacts are copied to."""
    deliver: bool = True
    waits: bool = True
    """Whether a retry or a poll really waits. Without, the time only counts as having passed."""

    def __post_init__(self) -> None:
        if isinstance(self.write_paths, str) or isinstance(self.default_tools, str):
            raise TypeError("write_paths and default_tools should be lists, not one string")
        if unknown := set(self.default_tools or ()) - self.declared_tools.keys():
            raise ValueError(f"default_tools names tools that are not in tools: {sorted(unknown)}")

    @cached_property
    def declared_tools(self) -> dict[str, Tool]:
        return {
            name: tool if isinstance(tool, Tool) else Tool(tool)
            for name, tool in self.tools.items()
        }

    @cached_property
    def self_repeating_writes(self) -> list[str]:
        tools = self.declared_tools.items()
        return [name for name, tool in tools if tool.effect == "write" and tool.own_retries]

    def agent_for(self, profile: object) -> Callable[[AgentRequest], Any] | None:
        if self.profiles is None or not isinstance(profile, str):
            return self.agent
        return self.profiles.get(profile)

    def provider_for(self, name: str | None) -> Provider | None:
        """The registered provider for a question, or None where `judge` answers."""
        if name is not None:
            return self.providers.get(name)
        return None if self.judge else next(iter(self.providers.values()), None)
