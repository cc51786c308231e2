"""Looking into a journal, and settling what a run could not know."""

from __future__ import annotations

import shlex

from agentrun_core.journal.stores import JournalStore


def reconcile_command(store: JournalStore, log: str, *path: str) -> str:
    command = ["agentrun", "reconcile", store.name, *path]
    return shlex.join(command if log == "run" else [*command, "--log", log])
