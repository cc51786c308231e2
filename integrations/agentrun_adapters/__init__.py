"""Ready-made parts for a `Host`. Each is imported on first use, with the extra that it needs."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agentrun_core.errors import WorkflowError

if TYPE_CHECKING:
    from agentrun_adapters.executor import Executor
    from agentrun_adapters.jev import Jev
    from agentrun_adapters.mcp_server import McpServer
    from agentrun_adapters.models.agent import ModelAgent
    from agentrun_adapters.models.host import host_for_model
    from agentrun_adapters.models.judge import ModelJudge
    from agentrun_adapters.models.sources import OpenAICompatible
    from agentrun_adapters.pricing import Price
    from agentrun_adapters.shell import Shell

__all__ = [
    "Executor",
    "Jev",
    "McpServer",
    "MissingExtraError",
    "ModelAgent",
    "ModelJudge",
    "OpenAICompatible",
    "Price",
    "Shell",
    "host_for_model",
]

_MODULES_AND_EXTRAS = {
    "Executor": ("executor", None),
    "Jev": ("jev", "jev"),
    "McpServer": ("mcp_server", "mcp"),
    "ModelAgent": ("models.agent", "agents"),
    "ModelJudge": ("models.judge", "agents"),
    "OpenAICompatible": ("models.sources", "agents"),
    "Price": ("pricing", None),
    "Shell": ("shell", None),
    "host_for_model": ("models.host", "agents"),
}


class MissingExtraError(WorkflowError, ImportError):
    code = "extra_missing"


def _load(name: str) -> Any:
    if name not in _MODULES_AND_EXTRAS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, extra = _MODULES_AND_EXTRAS[name]
    try:
        return getattr(import_module(f"{__name__}.{module}"), name)
    except ModuleNotFoundError as error:
        if extra is None:
            raise
        raise MissingExtraError(
            f'{error.name} is not installed; run: pip install "agentrun-prefect[{extra}]"'
        ) from error


if not TYPE_CHECKING:  # so that type checkers still catch a misspelt name
    __getattr__ = _load
