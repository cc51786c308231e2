"""The sandbox process. It runs as a script, and imports nothing of ours.

Each message is one line: a letter that says what it is, then its text.
"""

from __future__ import annotations

import json
import resource
import signal
import sys
from pathlib import Path
from typing import Any

_STACK_BYTES = 4 * 1024 * 1024
_PROCESS_OVERHEAD_BYTES = 512 * 1024 * 1024


def _send(line: str) -> None:
    sys.stdout.buffer.write(line.encode() + b"\n")
    sys.stdout.buffer.flush()


def _receive() -> str:
    line = sys.stdin.buffer.readline()
    if not line:
        sys.exit()
    return line[:-1].decode()


def _ask(question: str) -> str:
    _send(question)
    return _receive()


def _cap_address_space(megabytes: int) -> None:
    """A second wall, behind the engine's own accounting. Only Linux enforces it."""
    if sys.platform == "linux":
        _, ceiling = resource.getrlimit(resource.RLIMIT_AS)
        wanted = 4 * (megabytes << 20) + _PROCESS_OVERHEAD_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (wanted if ceiling < 0 else ceiling, ceiling))


def _run(context: Any, entry: Any, request: str, failure: type[Exception]) -> str:
    seconds, megabytes, job = request.split(" ", 2)
    context.set_memory_limit(int(megabytes) << 20)
    _cap_address_space(int(megabytes))
    # The signal's default action ends this process, even inside a native call or as an orphan.
    signal.setitimer(signal.ITIMER_PROF, float(seconds))
    try:
        return "=" + str(entry(job))
    except (failure, MemoryError) as error:
        return "=" + json.dumps({"fault": str(error).split("\n")[0]})
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def main(engine_folder: str) -> None:
    sys.path.append(engine_folder)
    import quickjs

    bytecode = quickjs.Context().compile(Path(__file__).with_name("runtime.js").read_text("utf-8"))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    for limit in (resource.RLIMIT_CORE, resource.RLIMIT_FSIZE, resource.RLIMIT_NPROC):
        resource.setrlimit(limit, (0, 0))
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
    while True:
        context = quickjs.Context()  # a new one for each job, made while the parent is busy
        context.set_max_stack_size(_STACK_BYTES)
        context.add_callable("ask", _ask)
        entry = context.eval_bytecode(bytecode)
        _send(_run(context, entry, _receive(), quickjs.JSException))
        del entry, context


if __name__ == "__main__":
    main(sys.argv[1])
