"""Where a call stands among Prefect's retries, and which logs the calls of one attempt hold."""

from __future__ import annotations

import threading
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext, TaskRunContext
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.transactions import BaseTransaction, get_transaction

from agentrun_prefect.store import FlowRunStore


def lineage(client: SyncPrefectClient, flow_run: FlowRun) -> list[FlowRun]:
    """This flow run and those around it, out to its home. A deployment's run is its own home."""
    runs = [flow_run]
    while (parent := runs[-1].parent_task_run_id) and not runs[-1].deployment_id:
        if (outer := client.read_task_run(parent).flow_run_id) is None:
            break
        runs.append(client.read_flow_run(outer))
    return runs


@dataclass(frozen=True, slots=True)
class Caller:
    """The flows and tasks around one call. Each of them can retry, and so call again."""

    home: UUID
    tries: dict[str, object]
    """By run: a value that changes when that run starts again."""
    transactions: list[BaseTransaction]
    """One for each try of an outer task, which Prefect shows to an inner one in no other way."""

    @classmethod
    def current(cls, context: FlowRunContext) -> Caller:
        assert context.flow_run is not None
        runs = [context.flow_run]
        if context.flow_run.parent_task_run_id:
            with get_client(sync_client=True) as client:
                runs = lineage(client, context.flow_run)
        tries: dict[str, object] = {str(run.id): run.run_count for run in runs}
        tries[f"{runs[0].id} entered"] = runs[0].state_id  # a resume keeps the run count
        transactions = []
        if task := TaskRunContext.get():
            tries[str(task.task_run.id)] = task.task_run.run_count
            transaction = get_transaction()
            while transaction := transaction and transaction.get_parent():
                transactions.append(transaction)
        return cls(runs[-1].id, tries, transactions)

    def retries(self, earlier: Caller) -> bool:
        """Whether something around the earlier call has started again since."""
        if any(self.tries.get(run, value) != value for run, value in earlier.tries.items()):
            return True
        mine = {id(transaction) for transaction in self.transactions}
        return any(t.is_rolled_back() and id(t) not in mine for t in earlier.transactions)


class Attempt:
    """What this process knows of one home flow run. `lock` guards `held` and `earlier`."""

    def __init__(self, home: UUID) -> None:
        self.lock = threading.RLock()
        self.asking = threading.Lock()
        """Held while a person is asked. A flow run can be paused for one thing at a time."""
        self.home = home
        self.began = datetime.now(UTC)
        self.held: dict[str, Caller] = {}
        """The logs that a call has matched, unless something around that call has retried."""
        self.running: dict[str, Caller] = {}
        """The calls that are under way, by log."""
        self.earlier: dict[str, list[str]] | None = None
        """By document name: the logs that had written when the newest retry began."""
        self._id = uuid.uuid4().hex

    @classmethod
    def of(cls, home: UUID) -> Attempt:
        """Nothing tells a subflow when its home ends, so these small records stay."""
        return _attempts.setdefault(home, cls(home))

    def release_retried(self, caller: Caller) -> None:
        retried = [log for log, holder in self.held.items() if caller.retries(holder)]
        for log in retried:
            del self.held[log]
            self.earlier = None

    def reserve(self, log: str, context: FlowRunContext) -> bool:
        """False if a task of this same attempt, in another process, has the log."""
        if (seats := self._seats(context)) is None:
            return True
        return seats.insert(log, " ".join(self._names())) or self._is_ours(seats.read(log)[log])

    def held_elsewhere(self, context: FlowRunContext) -> set[str]:
        if (seats := self._seats(context)) is None:
            return set()
        return {log for log, seat in seats.read("").items() if not self._is_ours(seat)}

    def _names(self) -> list[str]:
        """This process, and the task run: a cluster moves that elsewhere when a worker dies."""
        task = TaskRunContext.get()
        return [self._id, str(task.task_run.id)] if task else [self._id]

    def _is_ours(self, seat: str) -> bool:
        return any(name in seat for name in self._names())

    def _seats(self, context: FlowRunContext) -> FlowRunStore | None:
        if not context.detached and isinstance(context.task_runner, ThreadPoolTaskRunner):
            return None
        assert context.flow_run is not None  # it is as the attempt found it, in every process
        return FlowRunStore(self.home, namespace=f"agentrun-seat-{context.flow_run.state_id}")


_attempts: dict[UUID, Attempt] = {}
