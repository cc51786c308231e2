"""Looking into a journal, and settling what a run could not know."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentrun_core.document.files import FilePath
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.values import ABSENT, JsonObject, NotJsonError, import_value
from agentrun_core.errors import JournalError
from agentrun_core.journal.history import History, histories
from agentrun_core.journal.log import Journal
from agentrun_core.journal.status import RunStatus, state_of
from agentrun_core.journal.stores import JournalStore, SqliteStore

CALL_OPTIONS = ("--happened --result RESULT.json", "--not-happened")
AGENT_OPTIONS = ("--submit SUBMISSION.json", "--restart")


def reconcile_command(store: JournalStore, log: str, *path: str) -> str:
    command = ["agentrun", "reconcile", store.name, *path]
    return shlex.join(command if log == "run" else [*command, "--log", log])


class Recovery:
    """The runs in a journal file or a store.

    Wherever a `log` is asked for, the run's `key` or its document's name will also do, and it can
    be left out if there is only one run.
    """

    def __init__(
        self,
        journal: FilePath | JournalStore,
        *,
        only: Callable[[str, History], bool] = lambda _log, _history: True,
        idle: Callable[[], bool] = lambda: False,
    ) -> None:
        """`only` picks the runs that count, and `idle` says that surely no attempt is at work."""
        if isinstance(journal, str | os.PathLike):
            if not Path(journal).is_file():
                raise JournalError(f"there is no journal file {journal}", code="journal_missing")
            journal = SqliteStore(journal)
        self.store = journal
        self._only = only
        self._idle = idle

    def status(self) -> list[RunStatus]:
        runs, idle = self._runs(), self._idle()
        return [RunStatus.of(log, run, state_of(run, idle=idle)) for log, run in runs.items()]

    def result(self, log: str | None = None) -> JsonObject:
        """How the run ended, in the form of `RunResult.to_json`."""
        history = self._find(log)[1]
        if history.result is None:
            state = state_of(history, idle=self._idle())
            see = shlex.join(["agentrun", "status", self.store.name])
            raise JournalError(f"the run has no result ({state}); see: {see}", code="no_result")
        result: JsonObject = history.result["result"]
        return result

    def reconcile(
        self,
        path: str | None = None,
        *,
        happened: bool | None = None,
        result: Any = ABSENT,
        submission: Any = ABSENT,
        restart: bool = False,
        unrelated: bool = False,
        log: str | None = None,
        force: bool = False,
    ) -> JsonObject:
        """Records one finding, and gives its `log`, `path` and `outcome`. Then resume the run.

        For a write: `happened`, with its `result` if it did; that defaults to a late result.
        For an interrupted agent: a `submission`, or `restart`.
        For a whole run that a new one was mistaken for: `unrelated`.
        `force` vouches that a run on another machine is dead.
        """
        chosen = [happened is not None, submission is not ABSENT, restart, unrelated]
        if sum(chosen) != 1 or (result is not ABSENT and not happened):
            raise _refused(
                "say exactly one of: happened (with its result), not happened, a submission, "
                "restart, unrelated"
            )
        if (path is None) != unrelated:
            raise _refused("name the step's path, unless the whole run is unrelated")
        log = self._find(log, path)[0]
        record: JsonObject = {"type": "reconciled", "path": path or ""}

        def finding(history: History) -> list[JsonObject]:
            self._refuse_if_live(history, force=force)
            if path is None:
                record.update(outcome="unrelated")
            elif happened is None:
                record.update(_agent_finding(history, path, submission))
            else:
                record.update(_write_finding(history, path, happened, result))
            return [record]

        journal = Journal(self.store, log)
        journal.load()
        journal.take_over(finding)
        return {"log": log, "path": path, "outcome": record["outcome"]}

    def _runs(self) -> dict[str, History]:
        runs = {log: run for log, run in histories(self.store).items() if self._only(log, run)}
        if not runs:
            raise JournalError(f"journal {self.store.name} holds no run", code="journal_missing")
        return runs

    def _find(self, name: str | None, path: str | None = None) -> tuple[str, History]:
        runs = self._runs()
        names = {log: _names(log, run) for log, run in runs.items()}
        matches = [log for log in runs if name is None or name in names[log][:2]] or [
            log for log in runs if name == names[log][2]
        ]
        if len(matches) > 1 and path:
            matches = [log for log in matches if runs[log].open_writes(path)] or matches
        if len(matches) != 1:
            how_many = "several runs" if matches else f"no run {name!r}"
            listing = "".join(
                f"\n  {log}: {workflow}" + (f", key {key}" if key else "")
                for log, key, workflow in names.values()
            )
            raise JournalError(
                f"journal {self.store.name} holds {how_many}; name one by its log or key:{listing}",
                code="run_ambiguous" if matches else "journal_missing",
            )
        return matches[0], runs[matches[0]]

    def _refuse_if_live(self, history: History, *, force: bool) -> None:
        if (owner := history.owner) is None:
            return
        state = state_of(history, idle=force or self._idle())
        where = f"process {owner['pid']} on {owner['machine']}"
        if state == "running":
            raise JournalError(f"the run is live, in {where}; stop it first", code="run_live")
        if state == "unseen":
            raise JournalError(
                f"the run may be live, in {where}. Make sure that it is dead, and add --force",
                code="run_live",
            )


def _names(log: str, history: History) -> tuple[str, str, str]:
    start = history.start or {}
    return log, start.get("key") or "", start.get("workflow", "")


def _write_finding(history: History, path: str, happened: bool, result: Any) -> JsonObject:
    writes = history.writes.get(path, {}).values() if path not in history.results else ()
    if any(write.claim["by_agent"] for write in writes):
        raise _refused(f"{path} is an agent step; use {' or '.join(AGENT_OPTIONS)}")
    # A finding can be corrected until a resume has used it.
    candidates = [write for write in writes if write.outcome == "unknown" or write.reconciled]
    if not candidates:
        raise _nothing_at(history, path, "no write of unknown outcome")
    write = candidates[-1]
    if not happened:
        if write.late is not ABSENT:
            raise _refused(f"the write at {path} did happen: its result came late; use --happened")
        return {"id": write.claim["id"], "outcome": "unchanged"}
    if result is ABSENT and (result := write.late) is ABSENT:
        raise _refused("later steps need the write's result; give it with --result")
    return {"id": write.claim["id"], "outcome": "done", "value": _json(result)}


def _agent_finding(history: History, path: str, submission: Any) -> JsonObject:
    if not (writes := history.open_writes(path)):
        raise _nothing_at(history, path, "no interrupted agent")
    if not writes[0].claim["by_agent"]:
        raise _refused(f"{path} is a call; use {' or '.join(CALL_OPTIONS)}")
    if submission is ABSENT:
        return {"outcome": "restart"}
    return {"outcome": "submitted", "value": _json(submission)}


def _json(value: Any) -> Any:
    try:
        return import_value(value)
    except NotJsonError as error:
        raise _refused(f"the value {error}") from None


def _nothing_at(history: History, path: str, what: str) -> JournalError:
    hint = did_you_mean(path, [p for p in history.writes if p != path and history.open_writes(p)])
    return _refused(f"there is {what} at {path}{hint}")


def _refused(why: str) -> JournalError:
    return JournalError(why, code="reconcile_refused")
