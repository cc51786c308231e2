"""The ways to say which model to use."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Final
from urllib.parse import urlsplit

from pydantic_ai import Agent, UserError
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.models import Model, infer_model

from agentrun_adapters.pricing import Price
from agentrun_core.errors import ProviderError

COMPATIBLE: Final = "openai-compatible"

AnyAgent = AbstractAgent[Any, Any]
ModelSource = str | Model | AnyAgent | Callable[[], Model | AnyAgent]
"""A name such as `openai:gpt-5.2`, a model, an `Agent`, or a function that makes either.

A name or a function gets a new client for each step, so it can be pickled, and shared by threads.
"""


@dataclass(frozen=True)
class OpenAICompatible:
    """A model behind a chat completions URL, such as llama.cpp, vLLM, Ollama or a gateway."""

    name: str
    _: KW_ONLY
    base_url: str
    api_key: str | None = field(default=None, repr=False)
    """OPENAI_API_KEY is never used: it would send that key to another service."""
    price: Price | None = None

    def __post_init__(self) -> None:
        parts = urlsplit(self.base_url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("the base URL should look like http://127.0.0.1:8080/v1")

    def __call__(self) -> Model:
        from pydantic_ai.models.openai import OpenAIChatModel  # slow, and not every host needs it
        from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

        provider = OpenAICompatibleProvider(
            COMPATIBLE, base_url=self.base_url, api_key=self.api_key
        )
        return OpenAIChatModel(self.name, provider=provider)


def agent_from(source: ModelSource) -> AnyAgent:
    try:
        made = source if isinstance(source, str | Model | AbstractAgent) else source()
        if isinstance(made, AbstractAgent):
            return made
        model = infer_model(made)
    except (UserError, ImportError) as error:  # each names the key to set or the package to add
        raise ProviderError("configuration", str(error)) from error
    return Agent(model, model_settings={"thinking": "medium", **(model.settings or {})})
