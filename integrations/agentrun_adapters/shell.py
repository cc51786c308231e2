"""Shell calls: a literal command, run in the workspace, in a process group that ends with it."""

from __future__ import annotations

import asyncio
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from agentrun_core.document.values import JsonObject
from agentrun_core.errors import EffectFailure
from agentrun_core.host.requests import ShellRequest
from agentrun_core.host.tools import CallInfo, current_call
from agentrun_core.host.workspace import resolve_inside

_WHEN_TOLD = 'read -r _ && exec "$0" -c "$1" </dev/null'
_KILL_AT_END_OF_INPUT = 'read -r _; kill -s KILL -- "-$0"'
_DRAIN_SECONDS = 1  # a process that left the group can hold the pipes open for ever
_QUOTED_BYTES = 1000


@dataclass(frozen=True, slots=True, kw_only=True)
class Shell:
    """For `Host(shell=Shell())`. It is not a sandbox: a command has this process's rights."""

    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Variables for every command. A document cannot replace them."""
    max_output_bytes: int = 1 << 20
    """How much of stdout, and of stderr, is kept."""
    program: str = "/bin/sh"

    def __post_init__(self) -> None:
        if not isinstance(self.max_output_bytes, int) or self.max_output_bytes < 0:
            raise ValueError(f"max_output_bytes should be 0 or more, not {self.max_output_bytes!r}")

    async def __call__(self, request: ShellRequest) -> JsonObject:
        call = current_call()
        for path in request.produces:
            resolve_inside(call.workspace, path)
        output = _Output(self.max_output_bytes)
        code = await self._run(request, call, output)
        if code == 0:
            _require_files(call.workspace, request.produces)
        elif not request.polled:  # a poll's own predicates say what an exit status means
            message = f"the command exited with status {code}"
            said = output.last_error.decode(errors="replace").strip()
            raise EffectFailure(f"{message}: {said}" if said else message, retry_class="exit")
        return {"code": code, **output.to_json()}

    async def _run(self, request: ShellRequest, call: CallInfo, output: _Output) -> int:
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(call.workspace),
            "LANG": "C.UTF-8",
            **request.env,
            **self.env,
            "AGENTRUN_IDEMPOTENCY_KEY": call.idempotency_key,
        }
        try:
            # The command waits to be told, so that it never runs while nothing could stop it.
            process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: output,
                *(self.program, "-c", _WHEN_TOLD, self.program, request.command),
                cwd=call.workspace,
                env=env,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise EffectFailure(f"the command could not start: {error}", changed=False) from None
        with closing(process):
            try:
                with _ended_afterwards(process.get_pid()):
                    stdin = process.get_pipe_transport(0)
                    assert isinstance(stdin, asyncio.WriteTransport)
                    stdin.write(b"\n")
                    await output.exited.wait()
            finally:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_DRAIN_SECONDS):
                        await output.closed.wait()
        code = process.get_returncode()
        assert code is not None
        return code if code >= 0 else 128 - code  # as a shell reports a signal


@contextmanager
def _ended_afterwards(group: int) -> Iterator[None]:
    """Kills the group on the way out. If this process is itself killed, a watchdog does."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _KILL_AT_END_OF_INPUT, str(group)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={},
        start_new_session=True,
    ) as watchdog:
        try:
            yield
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)
            watchdog.kill()


class _Output(asyncio.SubprocessProtocol):
    """Reads all that a command prints, so that it never blocks, and keeps the start of it."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = {1: bytearray(), 2: bytearray()}
        self._truncated = False
        self.last_error = b""
        self.exited = asyncio.Event()
        self.closed = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        room = self._limit - len(self._kept[fd])
        self._kept[fd] += data[:room]
        self._truncated |= len(data) > room
        if fd == 2:
            self.last_error = (self.last_error + data)[-_QUOTED_BYTES:]

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    def to_json(self) -> JsonObject:
        stdout, stderr = (kept.decode(errors="replace") for kept in self._kept.values())
        return {"stdout": stdout, "stderr": stderr, "truncated": self._truncated}


def _require_files(workspace: Path, paths: list[str]) -> None:
    for path in paths:
        try:
            found = os.path.isfile(resolve_inside(workspace, path))  # noqa: PTH113 (it never raises)
        except EffectFailure as escape:
            escape.changed = True  # the command has run
            raise
        if not found:
            message = f"the command did not produce the file {path!r}"
            raise EffectFailure(message, code="effect_produces_missing")
