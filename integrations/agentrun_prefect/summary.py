"""The summary artifact: the path that a run took, and what each step cost."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from uuid import UUID

from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import (
    ArtifactFilter,
    ArtifactFilterFlowRunId,
    ArtifactFilterKey,
)

from agentrun_core.document.mermaid import mermaid
from agentrun_core.execution.observers import Observer, Visit
from agentrun_core.host.limits import TOKENS
from agentrun_prefect.delivery import artifact_key
from agentrun_prefect.markdown import plain_markdown

_LARGEST_GRAPH = 100
_MOST_ROWS = 500
_NOT_ROWS = frozenset({"run", "item", "branch", "pass", "attempt", "repair", "tool"})


@dataclass(slots=True)
class _Row:
    label: str
    kind: str
    outcomes: Counter[str] = field(default_factory=Counter)
    seconds: float = 0
    usage: dict[str, float] = field(default_factory=dict)

    def cells(self) -> list[str]:
        tokens = [self.usage[name] for name in TOKENS if name in self.usage]
        outcomes = [
            name if count == 1 else f"{count} {name}" for name, count in self.outcomes.items()
        ]
        return [
            plain_markdown(self.label),
            self.kind,
            ", ".join(outcomes),
            f"{self.seconds:.2f}",
            f"{sum(tokens):,.0f}" if tokens else "",
            f"{self.usage['cost_usd']:.4f}" if "cost_usd" in self.usage else "",
        ]


class Summary(Observer):
    """Adds up the visits to each node, so its size follows the document and not the run."""

    def __init__(self) -> None:
        self._rows: dict[str, _Row] = {}
        self._started: dict[Visit, float] = {}

    def enter(self, visit: Visit) -> None:
        if visit.kind not in _NOT_ROWS:
            self._started[visit] = time.perf_counter()
            if visit.place.pointer not in self._rows:
                self._rows[visit.place.pointer] = _Row(visit.label, visit.kind)

    def exit(self, visit: Visit) -> None:
        if (started := self._started.pop(visit, None)) is None:
            return
        row = self._rows[visit.place.pointer]
        for name, amount in visit.usage.items():
            row.usage[name] = row.usage.get(name, 0) + amount
        if visit.kind != "decision":
            row.seconds += time.perf_counter() - started
            row.outcomes["replayed" if visit.replayed else visit.status] += 1

    def _lines(self, run: Visit) -> Iterator[str]:
        workflow, usage = run.context.workflow, run.context.budget.usage
        yield f"## {plain_markdown(workflow.name)}: {run.facts.get('status', run.status)}\n"
        yield f"- Pin: `{workflow.pin}`"
        if trace_id := run.facts.get("trace_id"):
            yield f"- Trace: `{trace_id}`"
        if usage.cost_usd is not None:
            yield f"- Cost of all attempts: ${usage.cost_usd:.4f}"
        yield "\n| Step | Kind | Outcome | Seconds | Tokens | Cost (USD) |"
        yield "|---|---|---|--:|--:|--:|"
        rows = list(self._rows.values())
        for row in rows[:_MOST_ROWS]:
            yield f"| {' | '.join(row.cells())} |"
        if len(rows) > _MOST_ROWS:
            yield f"\n{len(rows) - _MOST_ROWS} more steps are not listed."
        if sum(1 for _ in run.place.walk()) <= _LARGEST_GRAPH:
            yield f"\n```mermaid\n{mermaid(workflow.document, self._rows.keys())}\n```"

    async def publish(self, client: PrefectClient, flow_run_id: UUID, run: Visit) -> None:
        """A resumed run replaces the summary of its earlier attempt."""
        key = artifact_key("summary", run.context.workflow.name)
        text = "\n".join(self._lines(run))
        description = f"Summary of run {run.context.run_id}"
        if run.facts.get("attempt", 1) > 1:
            same = ArtifactFilter(
                key=ArtifactFilterKey(any_=[key]),
                flow_run_id=ArtifactFilterFlowRunId(any_=[flow_run_id]),
            )
            for earlier in await client.read_artifacts(artifact_filter=same):
                if earlier.description == description:
                    await client.update_artifact(
                        earlier.id, ArtifactUpdate(data=text, description=description)
                    )
                    return
        await client.create_artifact(
            ArtifactCreate(
                key=key,
                type="markdown",
                data=text,
                description=description,
                flow_run_id=flow_run_id,
            )
        )
