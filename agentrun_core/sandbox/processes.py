"""A small pool of sandbox processes, shared by every run and event loop in this process."""

from __future__ import annotations

import asyncio
import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
from collections import deque
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path

_CHUNK = 1 << 18


class SandboxEnded(Exception):
    """The process died in the middle of a job."""

    def __init__(self, returncode: int) -> None:
        super().__init__(f"the sandbox process ended with status {returncode}")
        self.out_of_time = returncode == -signal.SIGPROF


class SandboxProcess:
    def __init__(self) -> None:
        engine = find_spec("quickjs")
        assert engine is not None and engine.origin is not None
        script, engine_folder = (
            Path(__file__).with_name("worker.py"),
            Path(engine.origin).parents[1],
        )
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-B", script, engine_folder],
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
        try:
            await loop.sock_sendall(self._socket, line + b"\n")
            while chunk := await loop.sock_recv(self._socket, _CHUNK):
                chunks.append(chunk)
                if chunk.endswith(b"\n"):
                    return b"".join(chunks)
        except ConnectionError:
            pass
        raise SandboxEnded(self._process.wait())

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()


class Pool:
    def __init__(self, size: int) -> None:
        self._size = size
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[SandboxProcess] = []
        self._free = self._size
        self._waiting: deque[Future[None]] = deque()

    async def acquire(self) -> SandboxProcess:
        await self._take_slot()
        try:
            while process := self._take_idle():
                if process.alive:
                    return process
                process.close()
            return SandboxProcess()
        except BaseException:
            self._free_slot()
            raise

    def release(self, process: SandboxProcess, *, reusable: bool) -> None:
        if reusable:
            self._idle.append(process)
        else:
            process.close()
        self._free_slot()

    def close(self) -> None:
        while process := self._take_idle():
            process.close()

    def _take_idle(self) -> SandboxProcess | None:
        with self._lock:
            return self._idle.pop() if self._idle else None

    async def _take_slot(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            turn: Future[None] = Future()
            self._waiting.append(turn)
        try:
            await asyncio.wrap_future(turn)
        except BaseException:
            if not turn.cancel():  # the slot was handed over just as the wait was cancelled
                self._free_slot()
            raise

    def _free_slot(self) -> None:
        with self._lock:
            while self._waiting:
                turn = self._waiting.popleft()
                if turn.set_running_or_notify_cancel():
                    turn.set_result(None)
                    return
            self._free += 1


POOL = Pool(size=min(8, max(4, os.cpu_count() or 1)))
atexit.register(POOL.close)
os.register_at_fork(after_in_child=POOL.forget)
