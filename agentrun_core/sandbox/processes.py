"""Sandbox processes, which every run and event loop in this process share between jobs."""

from __future__ import annotations

import asyncio
import atexit
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

_CHUNK = 1 << 16
_MAX_IDLE = 16


class SandboxEnded(Exception):
    """The process died in the middle of a job."""

    def __init__(self, returncode: int) -> None:
        super().__init__(f"its process ended with status {returncode}")
        self.out_of_time = returncode == -signal.SIGPROF


class SandboxProcess:
    def __init__(self) -> None:
        engine = find_spec("quickjs")
        assert engine is not None and engine.origin is not None
        script = Path(__file__).with_name("worker.py")
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-B", script, Path(engine.origin).parents[1]],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL,
                env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                cwd="/",
                start_new_session=True,  # a Ctrl-C is for the parent to act on
            )
        self._socket.setblocking(False)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    async def exchange(self, line: bytes) -> bytes:
        """Sends a line and returns the next one."""
        loop = asyncio.get_running_loop()
        chunks: list[bytes] = []
        with suppress(ConnectionError):
            await loop.sock_sendall(self._socket, line + b"\n")
            while chunk := await loop.sock_recv(self._socket, _CHUNK):
                chunks.append(chunk)
                if chunk.endswith(b"\n"):
                    return b"".join(chunks)
        raise SandboxEnded(self._process.wait())

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()


class Pool:
    """Keeps idle processes. It never makes a caller wait, so no loop can hold up another."""

    def __init__(self) -> None:
        self._idle: deque[SandboxProcess] = deque()  # its appends and pops are atomic

    def acquire(self) -> SandboxProcess:
        with suppress(IndexError):
            while not (process := self._idle.pop()).alive:
                process.close()
            return process
        return SandboxProcess()

    def release(self, process: SandboxProcess, *, reusable: bool) -> None:
        if reusable and len(self._idle) < _MAX_IDLE:
            self._idle.append(process)
        else:
            process.close()

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def forget(self) -> None:
        """After a fork, the processes are still the parent's."""
        self._idle.clear()


POOL = Pool()
atexit.register(POOL.close)
os.register_at_fork(after_in_child=POOL.forget)
