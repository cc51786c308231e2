"""A host's own validate command, as a function of a document."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from agentrun_compat.probing import ProbeError
from agentrun_core.document.values import JsonObject

FILE_MARK: Final = "{}"


class ValidateCommand:
    """Exit status 0 accepts a document, and any other refuses it. No shell is involved."""

    def __init__(self, arguments: Sequence[str], timeout_s: float = 60) -> None:
        if not any(FILE_MARK in argument for argument in arguments[1:]):
            raise ProbeError(
                "the command needs {} where the document's file goes, "
                "as in: agentrun compat probe -- my-host validate {}"
            )
        self._arguments = arguments
        self._timeout_s = timeout_s
        self.last_output = ""

    def __call__(self, document: JsonObject) -> bool:
        program = self._arguments[0]
        with tempfile.TemporaryDirectory(prefix="agentrun-probe-") as folder:
            file, log = Path(folder, "workflow.json"), Path(folder, "output")
            file.write_text(json.dumps(document), "utf-8")
            status = self._run([a.replace(FILE_MARK, str(file)) for a in self._arguments], log)
            self.last_output = log.read_bytes()[-1000:].decode(errors="replace").strip()
        if status < 0:
            raise ProbeError(f"{program} was killed by signal {-status}", detail=self.last_output)
        return status == 0

    def _run(self, arguments: list[str], log: Path) -> int:
        try:
            with log.open("wb") as output:
                process = subprocess.Popen(
                    arguments,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    process_group=0,
                )
        except OSError as error:
            raise ProbeError(f"cannot run {arguments[0]}: {error.strerror}") from None
        try:
            return process.wait(self._timeout_s)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # a launcher such as npx has children
            process.wait()
            raise ProbeError(f"{arguments[0]} gave no answer in {self._timeout_s:g} s") from None
