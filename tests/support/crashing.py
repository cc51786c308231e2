"""The workflow of the crash sweep, and a host that kills its own process at a chosen point."""

import itertools
import json
import os
import signal
from pathlib import Path

from agentrun_core import Host, Tool, current_call, load_workflow, run_workflow
from agentrun_core.errors import WorkflowError
from agentrun_core.host.storage import FolderStorage
from agentrun_core.journal.stores import SqliteStore
from support.documents import (
    agent,
    call,
    chain,
    child,
    code,
    document,
    each,
    is_true,
    node,
    parallel,
    report,
)
from support.ledger import send

INPUT = {"names": ["a", "b", "c"]}
WRITES = sorted(
    ["a", "b", "c", "left", "right", "pass-1", "pass-2", "note-1", "note-2", "finish", "started"]
)
REPORT = "# Done\n\nEvery write of this run was sent once, however often its process was killed."


def write(label, name):
    return call(label, "write", args={"name": name})


SWEEP = document(
    write("start", "started"),
    each(
        "children",
        "names",
        child(
            "one",
            call("look", args={"name": "{name}"}),
            write("store", "{look.name}"),
            input={"name": "{item}"},
            path="store",
        ),
        maxConcurrency=2,
    ),
    parallel("both", write("left", "left"), write("right", "right")),
    code("zero", "s => ({passes: 0, enough: false})"),
    node(
        "loop",
        "twice",
        body=chain(
            code("count", "s => ({passes: s.passes + 1, enough: s.passes >= 1})"),
            write("tick", "pass-{passes}"),
        ),
        until=is_true("enough"),
        maxIters=5,
    ),
    call("ready", poll={"until": is_true("ready"), "interval_s": 0.1, "deadline_s": 3600}),
    agent("notes", tools=["write"]),
    write("finish", "finish"),
    report(),
    name="sweep",
)


class Tripwire:
    """Counts the points that a process crosses, and kills it at one, such as `sent:3`."""

    def __init__(self, fatal=None):
        self.fatal = fatal
        self.crossed = []
        self._counters = {}

    def cross(self, kind):
        point = f"{kind}:{next(self._counters.setdefault(kind, itertools.count()))}"
        self.crossed.append(point)
        if point == self.fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def around(self, before, fn, after):
        def wrapped(*args, **kwargs):
            self.cross(before)
            result = fn(*args, **kwargs)
            self.cross(after)
            return result

        return wrapped


def receipt_for(name):
    return {"wrote": name}


NOTES = {"notes": [receipt_for("note-1"), receipt_for("note-2")]}


def sweep_host(url, run, wire, **fields):
    checks = itertools.count()

    def write(name):
        send(url, run=run, name=name, key=current_call().idempotency_key)
        return receipt_for(name)

    async def answer(request):
        wire.cross("ask")
        if request.kind == "report":
            return {"report_markdown": REPORT}
        notes = [await request.tools["write"](name=f"note-{number}") for number in (1, 2)]
        wire.cross("submit")
        return {"notes": notes}

    tools = {
        "write": wire.around("send", write, "sent"),
        "look": Tool(wire.around("read", lambda name: {"name": name}, "answered"), "read"),
        "ready": Tool(wire.around("read", lambda: {"ready": next(checks) > 0}, "answered"), "read"),
    }
    return Host(agent=answer, tools=tools, **fields)


def attempt_locally(folder, url, fatal=None):
    """Leaves what happened in `outcome.json`, unless it is killed."""
    folder, wire = Path(folder), Tripwire(fatal)
    store, storage = SqliteStore(folder / "run.db"), FolderStorage(folder / "artifacts")
    store.insert = wire.around("commit", store.insert, "committed")
    storage.put = wire.around("deliver", storage.put, "delivered")
    host = sweep_host(url, folder.name, wire, storage=storage)
    try:
        result = run_workflow(load_workflow(SWEEP), INPUT, host, journal=store, resume=True)
        outcome = {"output": result.output}
    except WorkflowError as error:
        outcome = {"code": error.code, "message": str(error)}
    (folder / "outcome.json").write_text(json.dumps(outcome | {"crossed": wire.crossed}))


def settle(recovery, ledger, run):
    """What an operator does: asks the other system what happened, and tells the journal."""
    arrived = {entry["key"]: entry["name"] for entry in ledger.entries if entry["run"] == run}
    (status,) = recovery.status()
    for step in status.unknown:
        if name := arrived.get(step["idempotency_key"]):
            recovery.reconcile(step["path"], happened=True, result=receipt_for(name))
        else:
            recovery.reconcile(step["path"], happened=False)
    for step in status.interrupted:
        if missing := [name for name in ("note-1", "note-2") if name not in arrived.values()]:
            if len(missing) == 2:
                recovery.reconcile(step["path"], restart=True)
                continue
            send(ledger.url, run=run, name=missing[0], key="sent by the operator")
        recovery.reconcile(step["path"], submission=NOTES)
    return len(status.unknown) + len(status.interrupted)
