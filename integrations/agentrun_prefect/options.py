"""How steps run on Prefect. These belong to the host, so tuning them never changes a pin."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class StepOptions:
    tags: Sequence[str] = ()
    concurrency: Sequence[str] = ()
    """Names of global concurrency limits. The step holds a slot of each while it runs."""
    rate_limits: Sequence[str] = ()
    """Names of global limits that have a slot decay."""
    on_running: Sequence[Callable[..., Any]] = ()
    on_completion: Sequence[Callable[..., Any]] = ()
    on_failure: Sequence[Callable[..., Any]] = ()
    task_runner: bool = False
    """Runs a step that cannot write on the flow's task runner, such as a Dask cluster."""
    deployment: str | None = None
    """Runs a child workflow as this deployment: `flow-name/deployment-name`."""

    def __post_init__(self) -> None:
        for name in ("tags", "concurrency", "rate_limits"):
            if isinstance(value := getattr(self, name), str):
                raise TypeError(f"{name} should be a list of names: [{value!r}]")

    def __or__(self, other: StepOptions) -> StepOptions:
        """Lists are joined. Of two single values, the second wins."""
        merged: dict[str, Any] = {}
        for option in dataclasses.fields(self):
            mine, theirs = getattr(self, option.name), getattr(other, option.name)
            merged[option.name] = (*mine, *theirs) if option.default == () else theirs or mine
        return StepOptions(**merged)


@dataclass(frozen=True, slots=True, kw_only=True)
class PrefectOptions:
    labels: Mapping[str, StepOptions] = field(default_factory=dict)
    """By a node's label. Inside a child, `invocation/label` picks that one alone."""
    kinds: Mapping[str, StepOptions] = field(default_factory=dict)
    """By node kind, such as `agent`. A label's options are added to these."""
    task_per_step: bool = False
    """Never groups the items of a large map, however many task runs that makes."""
    summary: bool = True
    """Whether each run gets a summary artifact."""
