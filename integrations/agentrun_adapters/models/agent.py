"""The agent of a host, on a model."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from pydantic_ai.agent import AbstractAgent
from pydantic_ai.settings import ModelSettings

from agentrun_adapters.models.exchange import ModelCaller
from agentrun_adapters.models.sources import ModelSource
from agentrun_core.host.requests import AgentRequest

_TIERS = ("fast", "default", "strong")
_EFFORTS = ("minimal", "low", "medium", "high")


@dataclass(frozen=True, kw_only=True)
class ModelAgent(ModelCaller):
    """Answers generative steps. Tool calls, repairs and `verify` share one conversation.

    An existing `Agent` keeps its model, instructions and settings. Its own tools are withheld,
    since no grant would check them and no journal record them.
    """

    tiers: Mapping[str, ModelSource] = field(default_factory=dict)
    """Models for the steps that declare a `tier`. `model` answers for the rest."""
    efforts: Mapping[str, ModelSettings] = field(default_factory=dict)
    """Settings for the steps that declare an `effort`, over `settings`."""

    def __post_init__(self) -> None:
        for name, given, known in (
            ("tiers", self.tiers, _TIERS),
            ("efforts", self.efforts, _EFFORTS),
        ):
            if unknown := sorted(given.keys() - known):
                raise ValueError(f"{name} may have {', '.join(known)}, but not {unknown[0]!r}")
        for source in (self.model, *self.tiers.values()):
            toolsets = source.toolsets if isinstance(source, AbstractAgent) else ()
            if any(getattr(toolset, "tools", True) for toolset in toolsets):
                message = "An Agent's own tools are withheld: register them in Host(tools=...)"
                warnings.warn(message, stacklevel=3)

    async def __call__(self, request: AgentRequest) -> Any:
        source = self.tiers.get(request.tier or "default", self.model)
        instructions = "\n\n".join(request.system)
        settings = self._settings(request)
        return await self._converse(request, source, instructions, [request.user], settings)

    def _settings(self, request: AgentRequest) -> ModelSettings:
        """The level of thinking is the step's, else its effort's, else the host's."""
        settings: dict[str, Any] = {**(self.settings or {})}
        if request.effort:
            settings |= {"thinking": request.effort, **self.efforts.get(request.effort, {})}
        if request.thinking:
            settings["thinking"] = request.thinking
        return cast(ModelSettings, settings)
