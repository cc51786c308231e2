"""The host behind `agentrun run --model`."""

from __future__ import annotations

import dataclasses
import logging
import os
from typing import Any

import pydantic_ai

from agentrun_adapters.models.agent import ModelAgent
from agentrun_adapters.models.judge import ModelJudge
from agentrun_adapters.models.sources import ModelSource, OpenAICompatible, agent_from
from agentrun_core.admission.workflow import Workflow
from agentrun_core.document.tree import asker_of, root_of
from agentrun_core.errors import ProviderError, WorkflowError
from agentrun_core.host.host import Host

logger = logging.getLogger(__name__)

_KEY_VARIABLE = "AGENTRUN_MODEL_API_KEY"
_COMPATIBLE_PROVIDERS = ("openai", "openai-chat", "openai-compatible", "ollama", "vllm")


def host_for_model(
    model: str,
    workflow: Workflow[Any, Any],
    *,
    base_url: str | None = None,
    base: Host | None = None,
) -> Host:
    """`base`, or an empty host, with `PROVIDER:NAME` as its agent and its default judge.

    The model also stands in for each judge that the document names and `base` does not register.
    """
    pydantic_ai.BANNER_ENABLED = False  # it would print over ours, and check online for updates
    source, base = _checked_source(model, base_url), base or Host()
    askers = [asker_of(place.node) for place in root_of(workflow.document).walk()]
    unserved = [asker for asker in askers if asker and asker.provider not in base.providers]
    providers = {asker.provider for asker in unserved if asker.provider}
    models = {asker.model for asker in unserved if asker.model}
    if named := sorted(providers | models):
        logger.warning("%s answers in place of the document's %s", model, ", ".join(named))
    judge = ModelJudge(source, models=dict.fromkeys(models, source)).as_provider(images=True)
    return dataclasses.replace(
        base,
        agent=ModelAgent(source),
        judge=None,  # the first provider is then the default
        providers={model: judge, **dict.fromkeys(providers, judge), **base.providers},
    )


def _checked_source(model: str, base_url: str | None) -> ModelSource:
    provider, _, name = model.partition(":")
    if not provider or not name:
        raise _unusable(model, "write it as PROVIDER:NAME, such as openai:gpt-5.2")
    if base_url is not None and provider not in _COMPATIBLE_PROVIDERS:
        raise _unusable(model, f"a base URL speaks OpenAI's chat protocol: write openai:{name}")
    try:
        source: ModelSource = model
        if base_url is not None:
            key = os.environ.get(_KEY_VARIABLE) or None
            source = OpenAICompatible(name, base_url=base_url, api_key=key)
        agent_from(source)  # so that a missing key or package stops the run before it starts
    except ValueError as error:
        raise _unusable(model, str(error)) from None
    except ProviderError as error:
        raise _unusable(model, error.detail) from None
    return source


def _unusable(model: str, why: str) -> WorkflowError:
    return WorkflowError(f'cannot use the model "{model}"', code="configuration", detail=why)
