"""What one step, or one command, costs beside its floor."""

import subprocess
import sys
import time
from functools import partial
from importlib.resources import files

from agentrun_core import MemoryStore, Observer, arun_workflow
from agentrun_core.sandbox.jobs import Caps, run_job
from benchmarks import shapes
from benchmarks.timing import medians, one_loop, report_cost, report_lead
from support.documents import agent, call, code, each
from support.processes import BIN

COUNT = 200
INCREMENT = "s => ({n: s.n + 1})"


class SlowStore(MemoryStore):
    """Counts its round trips, each of which takes as long as one to a nearby server."""

    inserts = 0

    def insert(self, key, text):
        self.inserts += 1
        time.sleep(0.01)
        return super().insert(key, text)


def write_round_trips(wait):
    def inserts(workflow):
        store = SlowStore()
        wait(partial(arun_workflow, workflow, {"items": [0] * COUNT}, shapes.HOST, journal=store))
        return store.inserts

    opening_and_ending = inserts(shapes.workflow(call("s", "leaf"), path="s"))
    in_a_row = shapes.workflow(*[call("s", "write")] * COUNT, path="s")
    fanned = shapes.workflow(each("s", "items", call("s", "write"), maxConcurrency=16), path="s")
    mixed = shapes.workflow(*[call("s", "write"), call("s", "leaf")] * COUNT, path="s")
    cases = {"in a row": in_a_row, "in a map of 16 lanes": fanned, "each before a read": mixed}
    for title, workflow in cases.items():
        report_cost(
            f"round trips for each write, {title}",
            (inserts(workflow) - opening_and_ending) / COUNT,
            1,
        )


class Steps(Observer):
    """Times a run's steps, without the one-off check and copy of its input."""

    def enter(self, visit):
        if visit.path == "/root/steps/0":
            self.started = time.perf_counter()

    def exit(self, visit):
        if visit.path == f"/root/steps/{COUNT - 1}":
            self.seconds = time.perf_counter() - self.started


def unread_state(wait):
    nodes = {
        "call": call("s", "leaf", args={"n": "{n}"}),
        "agent": agent("s", state={"n": "{n}"}),
        "agent that is offered all state": agent("s"),
        "code": code("s", INCREMENT),
    }
    for kind, node in nodes.items():
        workflow, seconds = shapes.workflow(*[node] * COUNT, path="n"), {"10 MB": [], "1 KB": []}
        for _ in range(9):
            for size, unread in (("10 MB", shapes.RECORDS * 10), ("1 KB", shapes.RECORDS[:4])):
                steps = Steps()
                wait(
                    partial(
                        arun_workflow,
                        workflow,
                        {"n": 0, "unread": unread},
                        shapes.HOST,
                        observers=[steps],
                    )
                )
                seconds[size].append(steps.seconds)
        middle = {size: sorted(times)[4] for size, times in seconds.items()}
        report_cost(
            f"{kind} beside 10 MB of unread state", middle["10 MB"] / middle["1 KB"], 1.2, middle
        )


def small_code(wait):
    async def bare():
        job = {"key": "s", "merge": True, "sent": {"n": "0"}}
        for _ in range(COUNT):
            await run_job(Caps(5, 256, ""), "transform", INCREMENT, job)

    workflow = shapes.workflow(*[code("s", INCREMENT)] * COUNT, path="n")
    seconds = medians(
        {"steps": partial(arun_workflow, workflow, {"n": 0}), "bare": bare}, 9, wait=wait
    )
    report_cost(
        "a small code step against a bare sandbox call",
        seconds["steps"] / seconds["bare"],
        1.5,
        seconds,
    )


def start_up():
    document = files("agentrun_command") / "demo/research.json"
    for command, *options in (["pin"], ["inspect"], ["validate"], ["compat", "--target", "this"]):
        lines = {
            "import prefect": [sys.executable, "-c", "import prefect"],
            "agentrun": [BIN / "agentrun", command, document, *options],
        }
        runs = {
            name: partial(subprocess.run, line, capture_output=True, check=True)
            for name, line in lines.items()
        }
        report_lead(f"agentrun {command}", medians(runs, 7), 4)


def main(_scratch):
    with one_loop() as wait:
        write_round_trips(wait)
        unread_state(wait)
        small_code(wait)
    start_up()
