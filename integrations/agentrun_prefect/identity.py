"""Which journal a call continues: its home, and its identity there."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any
from uuid import UUID

import httpx
from prefect.context import FlowRunContext
from prefect.exceptions import Abort
from prefect.logging import get_run_logger

from agentrun_core.errors import JournalError
from agentrun_core.execution.run import Run
from agentrun_core.host.calling import in_thread
from agentrun_core.journal.fingerprints import sha256
from agentrun_core.journal.history import histories
from agentrun_core.journal.log import Journal
from agentrun_core.journal.recovery import reconcile_command
from agentrun_core.journal.stores import JournalStore
from agentrun_prefect.attempts import Attempt, Caller
from agentrun_prefect.cancelling import halting_on_suspend
from agentrun_prefect.orphans import close_orphans
from agentrun_prefect.store import FlowRunStore

_MATCH_SECONDS = 3
"""How long a write waits for a concurrent call to match an earlier run."""

CURRENT_SEAT: ContextVar[Seat] = ContextVar("agentrun_seat")


@asynccontextmanager
async def open_journal(
    run: Run[Any], *, key: str | None, store: JournalStore | None, whole_flow: bool
) -> AsyncIterator[Journal]:
    """The journal of this document run. `whole_flow` says that the flow's body is only this run."""
    context = FlowRunContext.get()
    if context is None or context.flow_run is None:
        raise RuntimeError("a document runs on Prefect only inside a flow")
    if key is not None and not (isinstance(key, str) and key):
        raise TypeError(f"key should be a string that is not empty, not {key!r}")
    seat = await in_thread(Seat, context, run, key, store, whole_flow)
    journal = seat.journal
    async with seat:
        token = CURRENT_SEAT.set(seat)
        sweep = asyncio.create_task(seat.close_orphans_once_owner())
        try:
            with halting_on_suspend(context, run.context.halt):
                yield journal
        except Exception as error:
            if journal.failure is None or journal.failure.code != "superseded":
                raise
            # The flow run is now the other attempt's. A failure would set its state, and retry.
            get_run_logger().error("%s", journal.failure)
            raise Abort(str(journal.failure)) from error
        finally:
            CURRENT_SEAT.reset(token)
            sweep.cancel()
            await seat.close_orphans()  # again, as task runs can reach the server late


class Seat:
    """One call's hold on its log."""

    def __init__(
        self,
        context: FlowRunContext,
        run: Run[Any],
        key: str | None,
        store: JournalStore | None,
        whole_flow: bool,
    ) -> None:
        assert context.flow_run is not None
        self._context, self._flow_run, self._run = context, context.flow_run, run
        self._caller = caller = Caller.current(context)
        self.attempt = attempt = Attempt.of(caller.home)
        # A store of the user's serves many flow runs.
        self._prefix = "" if store is None else caller.home.hex
        self._store = FlowRunStore(caller.home) if store is None else store
        alone = whole_flow and caller.home == context.flow_run.id
        name = run.workflow.name
        identities: Iterable[str]
        if key is not None:
            identities = [_digest("key", key)]
        elif alone:
            identities = ["run"]
        else:
            identities = (_digest(name, run.input_hash, number) for number in count())
        named = key is not None or alone
        with attempt.lock:
            attempt.release_retried(caller)
            logs = (self._prefix + identity for identity in identities)
            log = next(log for log in logs if named or self._is_free(log))
            beside = [] if named else self._unmatched(self._earlier().get(name, []), log)
            attempt.held[log] = caller
        self.journal = Journal(self._store, log, before_write=None if named else self._check_new)
        self.journal.identity = {"key": key, "beside": beside}

    async def __aenter__(self) -> None:
        """A call can outlive its attempt, as `asyncio.gather` does not stop the others."""
        running, log, caller = self.attempt.running, self.journal.log, self._caller
        while (other := running.setdefault(log, caller)) is not caller:
            if not caller.retries(other):
                raise JournalError(
                    "another call in this flow run is using the same key; give each its own",
                    code="key_in_use",
                )
            await asyncio.sleep(0.1)

    async def __aexit__(self, *_: object) -> None:
        del self.attempt.running[self.journal.log]

    def _is_free(self, log: str) -> bool:
        return log not in self.attempt.held and self.attempt.reserve(log, self._context)

    def _earlier(self) -> dict[str, list[str]]:
        if self.attempt.earlier is None:
            earlier: dict[str, list[str]] = {}
            for log, history in histories(self._store, self._prefix).items():
                start = history.start
                if start and history.wrote and not (history.unrelated or start.get("key")):
                    earlier.setdefault(start["workflow"], []).append(log)
            self.attempt.earlier = earlier
        return self.attempt.earlier

    def _unmatched(self, logs: list[str], own: str) -> list[str]:
        if own in logs:
            return []
        unmatched = [log for log in logs if log not in self.attempt.held]
        elsewhere = self.attempt.held_elsewhere(self._context) if unmatched else ()
        return [log for log in unmatched if log not in elsewhere]

    async def _check_new(self) -> None:
        """Refuses to write while an earlier run could be this same work under another input."""
        journal = self.journal
        beside = (journal.history.start or {}).get("beside")
        deadline = time.monotonic() + _MATCH_SECONDS
        while beside and not journal.history.wrote and (rivals := await in_thread(self._rivals)):
            if time.monotonic() >= deadline:
                raise self._ambiguous(rivals)
            await asyncio.sleep(0.1)
        journal.before_write = None

    def _rivals(self) -> list[str]:
        start = self.journal.history.start
        assert start is not None
        with self.attempt.lock:
            open_ = set(self._earlier().get(start["workflow"], ()))
            return self._unmatched([log for log in start["beside"] if log in open_], "")

    def _ambiguous(self, rivals: list[str]) -> JournalError:
        commands = [f"\n  {reconcile_command(self._store, log)} --unrelated" for log in rivals]
        return JournalError(
            f'this run of "{self._run.workflow.name}" (log {self.journal.log}) is new, and an '
            f"earlier attempt's run of it (log {', '.join(rivals)}) wrote and has not been "
            "resumed. They may be the same work with an input that changed, such as the time, so "
            "nothing was sent. If they are, pass the earlier input. If not, run this and retry "
            f"(and in future tell runs apart with key=):{''.join(commands)}",
            code="identity_ambiguous",
        )

    async def close_orphans_once_owner(self) -> None:
        await self.journal.owned.wait()
        await self.close_orphans()

    async def close_orphans(self) -> None:
        dead = {UUID(id) for owner in self.journal.history.dead if (id := owner["flow_run_id"])}
        if not dead:
            return
        try:
            await close_orphans(dead, self._flow_run, self.attempt.began)
        except httpx.HTTPError as error:  # tidying up never fails a run
            get_run_logger().warning("Could not close the task runs of a dead attempt: %r", error)


def _digest(*parts: object) -> str:
    return sha256(json.dumps(parts))[:16]
