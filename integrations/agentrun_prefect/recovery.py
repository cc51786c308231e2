"""Results, status and reconciling, by flow run id."""

from __future__ import annotations

from typing import Any
from uuid import UUID

import httpx
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings

from agentrun_core.errors import JournalError
from agentrun_core.execution.result import RunResult
from agentrun_core.journal.history import History
from agentrun_core.journal.recovery import Recovery
from agentrun_core.journal.segments import unavailable
from agentrun_core.journal.status import RunStatus
from agentrun_core.journal.stores import JournalStore
from agentrun_prefect.attempts import lineage
from agentrun_prefect.store import FlowRunStore


def recovery_of(flow_run_id: UUID | str, store: JournalStore | None = None) -> Recovery:
    """The document runs of a flow run. Give the `store` if they were given one."""
    try:
        id = UUID(str(flow_run_id))
    except ValueError:
        raise JournalError(f"{flow_run_id!r} is no flow run id", code="journal_missing") from None
    own = FlowRunStore(id, patience=0)
    try:
        runs = lineage(own.client, own.client.read_flow_run(id))
    except ObjectNotFound:
        api = get_current_settings().api.url or "the temporary server (PREFECT_API_URL is not set)"
        raise JournalError(f"there is no flow run {id} at {api}", code="journal_missing") from None
    except httpx.HTTPError as error:
        raise unavailable(own, "read", error) from error
    home = runs[-1].id

    def ran_here(log: str, history: History) -> bool:
        if id != home:
            return any(owner["flow_run_id"] == str(id) for owner in history.owners)
        return store is None or log.startswith(home.hex)

    def idle() -> bool:
        state = own.client.read_flow_run(home).state
        return state is not None and (state.is_final() or state.is_scheduled())

    if store is None:
        return Recovery(own if id == home else FlowRunStore(home), only=ran_here, idle=idle)
    return Recovery(store, only=ran_here, idle=idle)


def get_result(
    flow_run_id: UUID | str, key: str | None = None, *, store: JournalStore | None = None
) -> RunResult[Any]:
    """A finished run's result, without its state.

    Where a flow ran several documents, `key` is the one's key, document name or log.
    """
    return RunResult.from_json(recovery_of(flow_run_id, store).result(key))


def status(flow_run_id: UUID | str, *, store: JournalStore | None = None) -> list[RunStatus]:
    return recovery_of(flow_run_id, store).status()


def reconcile(
    flow_run_id: UUID | str,
    path: str | None = None,
    *,
    store: JournalStore | None = None,
    **finding: Any,
) -> dict[str, Any]:
    """Takes the keywords of `Recovery.reconcile`."""
    return recovery_of(flow_run_id, store).reconcile(path, **finding)
