"""Who holds a log, and whether that attempt is still at work."""

from __future__ import annotations

import os
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agentrun_core.document.values import JsonObject

_at_work: set[str] = set()


@contextmanager
def new_owner() -> Iterator[JsonObject]:
    """The record of an attempt, which counts as alive until the block ends."""
    attempt, pid = uuid.uuid4().hex, os.getpid()
    _at_work.add(attempt)
    try:
        process = {"machine": _machine(), "pid": pid, "born": _born(pid)}
        yield {"type": "owner", "attempt": attempt, **process}
    finally:
        _at_work.discard(attempt)


def is_alive(owner: JsonObject) -> bool | None:
    """None if it ran where this process cannot see."""
    if owner["machine"] != _machine():
        return None
    if owner["pid"] == os.getpid():
        return owner["attempt"] in _at_work
    if owner["born"] is not None:
        return bool(_born(owner["pid"]) == owner["born"])
    try:
        os.kill(owner["pid"], 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _machine() -> str:
    """Containers can share a host name, and still not see each other's processes."""
    namespace = Path("/proc/self/ns/pid")
    return socket.gethostname() + (f" {namespace.readlink()}" if namespace.exists() else "")


def _born(pid: int) -> str | None:
    """When a living process started, which tells it from a later one with its id. Linux only."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if state == "Z" else fields[18]
