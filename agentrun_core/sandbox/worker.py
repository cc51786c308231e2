"""The sandbox process. It runs as a script, and imports nothing of ours.

Each message is one line. The parent sends a job, and answers the questions that come back until a
line that starts with `=` ends it.
"""

from __future__ import annotations

import json
import os
import re
import resource
import signal
import sys
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

_HIDDEN = (
    *("require", "module", "exports", "process", "global", "globalThis", "__dirname", "__filename"),
    *("fetch", "XMLHttpRequest", "Function", "Buffer", "setTimeout", "setInterval"),
    *("setImmediate", "queueMicrotask", "Promise", "Date"),
)
"""The names that the language makes undefined."""

_NODE_GLOBALS = re.compile(
    r"\b(?:console|structuredClone|Intl|Date|URL(?:SearchParams)?|Text(?:En|De)coder(?:Stream)?"
    r"|crypto|Crypto(?:Key)?|SubtleCrypto|Blob|File|FormData|Headers|Request|Response|WebAssembly"
    r"|Abort(?:Controller|Signal)|(?:Custom|Message)?Event|EventTarget|Message(?:Channel|Port)"
    r"|BroadcastChannel|(?:Readable|Writable|Transform|Compression|Decompression)Stream\w*"
    r"|(?:ByteLength|Count)QueuingStrategy|[pP]erformance\w*|clear(?:Timeout|Interval|Immediate))\b"
)
_FIRST_LINE = 1001  # of the user's source, which tells its stack frames from the runtime's
_ENGINE_STACK_BYTES = 12 << 20  # about as many frames as Node allows
_PROCESS_OVERHEAD_BYTES = 512 << 20
_CACHED_SOURCES = 1024


def _send(line: str) -> None:
    try:
        sys.stdout.buffer.write(line.encode() + b"\n")
        sys.stdout.buffer.flush()
    except OSError:
        os._exit(0)


def _receive() -> str:
    line = sys.stdin.buffer.readline()
    if not line:
        os._exit(0)  # the parent is gone; the running code could catch an exception
    return line[:-1].decode()


def hidden_names(kind: str) -> list[str]:
    return [name for name in _HIDDEN if (kind, name) != ("script", "Promise")]


def _wrapped(source: str, kind: str) -> str:
    """A function that evaluates the source where the hidden names are undefined."""
    source = source.encode(errors="backslashreplace").decode().replace("\0", "\\u0000")
    opening = "\n" * (_FIRST_LINE - 1)
    hidden = ",".join(hidden_names(kind))
    body = opening + source
    if kind == "script":
        body = f"async (tools, input) => {{{body}\n}}"
    return f'(function ({hidden}) {{ "use strict"; return ({body}); }})'


def _fault(message: str, stack: str) -> str:
    for line, column in re.findall(r"<input>:(\d+):(\d+)", stack):
        if int(line) >= _FIRST_LINE:
            message += f" (line {int(line) - _FIRST_LINE + 1}, column {column})"
            break
    return json.dumps({"fault": message})


class Worker:
    def __init__(self, quickjs: Any) -> None:
        folder = Path(__file__).parent
        self._quickjs = quickjs
        self._runtime = quickjs.Context().compile((folder / "runtime.js").read_text("utf-8"))
        self._library = {file.stem: file.read_text("utf-8") for file in folder.glob("library/*.js")}
        self._compiled: dict[tuple[str, str], tuple[bytes, str]] = {}

    def serve(self) -> None:
        for limit in (resource.RLIMIT_CORE, resource.RLIMIT_FSIZE, resource.RLIMIT_NPROC):
            resource.setrlimit(limit, (0, 0))
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        while True:
            context = self._quickjs.Context()  # new for each job, and made while the parent is busy
            context.set_max_stack_size(_ENGINE_STACK_BYTES)
            context.add_callable("ask", self._ask)
            entry = context.eval_bytecode(self._runtime)
            _send("=" + self._run(context, entry, *_receive().split("\t")))
            del entry, context

    def _ask(self, question: str, stack: str = "") -> str:
        if question.startswith("@"):
            return self._library[question[1:]]
        if question.startswith("!"):
            return _fault(json.loads(question[1:]), stack)
        _send(question)
        return _receive()

    def _run(self, context: Any, entry: Any, caps: str, kind: str, source: str, job: str) -> str:
        seconds, memory = _adopt_caps(caps)
        context.set_memory_limit(memory)
        # The signal's default action ends this process, even inside a native call or as an orphan.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            bytecode, names = self._compile(context, kind, source)
            reply = entry(kind, context.eval_bytecode(bytecode), names, job)
            if not isinstance(reply, str):  # a script, which goes on each time that a tool answers
                advance, reply = reply, ""
                while not reply:
                    while context.execute_pending_job():
                        pass
                    reply = advance()
            return str(reply)
        except (self._quickjs.JSException, MemoryError) as error:
            message, _, stack = str(error).partition("\n")
            return _fault(message, stack)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def _compile(self, context: Any, kind: str, quoted: str) -> tuple[bytes, str]:
        """The bytecode, and the globals of Node that the source mentions and the engine lacks."""
        if (kind, quoted) not in self._compiled:
            if len(self._compiled) >= _CACHED_SOURCES:
                self._compiled.clear()
            source = json.loads(quoted)
            bytecode = context.compile(_wrapped(source, kind))
            self._compiled[kind, quoted] = bytecode, " ".join(set(_NODE_GLOBALS.findall(source)))
        return self._compiled[kind, quoted]


@lru_cache(maxsize=1)
def _adopt_caps(caps: str) -> tuple[float, int]:
    """Seconds and bytes. New caps also move the wall that stands behind the engine's own count."""
    seconds, megabytes = caps.split()
    memory = int(megabytes) << 20
    if sys.platform == "linux":  # nothing else enforces it
        _, ceiling = resource.getrlimit(resource.RLIMIT_AS)
        wall = 4 * memory + _PROCESS_OVERHEAD_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (wall if ceiling < 0 else ceiling, ceiling))
    return float(seconds), memory


def main(engine_folder: str) -> None:
    sys.path.append(engine_folder)
    import quickjs

    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    threading.stack_size(2 * _ENGINE_STACK_BYTES)  # the main thread's depends on `ulimit`
    server = threading.Thread(target=Worker(quickjs).serve)
    server.start()
    server.join()


if __name__ == "__main__":
    main(sys.argv[1])
