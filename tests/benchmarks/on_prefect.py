"""On a default server, which records each run's backlog before the next run starts."""

import time
from functools import partial

from agentrun_prefect import PrefectOptions, to_flow
from benchmarks import shapes
from benchmarks.peers import with_prefect
from benchmarks.timing import medians, report_lead
from support.server import PrefectServer

TARGETS = {"chain": 1.3, "map": 4, "research": 5, "1 MB": 20, "map, a task run per step": 1.3}
ROUNDS = {"chain": 9, "map": 3, "research": 3, "1 MB": 3}
"""The chain is short, so one slow commit on the server moves it by a fifth."""


def recorded_task_runs(server, state):
    """Waits until the server has caught up."""
    assert state.is_completed()
    unfinished = {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}
    before = None
    while (total := server.post("/task_runs/count")) != before or server.post(
        "/task_runs/count", task_runs=unfinished
    ):
        before = total
        time.sleep(1.5)
    return total


def main(scratch):
    cases = {shape: case for shape, case in shapes.all_shapes().items() if shape in TARGETS}
    with (
        PrefectServer(scratch / "server") as server,
        server.in_use(),
    ):
        totals, task_runs = [0], {}

        def count(name, state):
            totals.append(recorded_task_runs(server, state))
            task_runs[name] = totals[-1] - totals[-2]

        for shape, (workflow, given) in cases.items():
            variants = {shape: PrefectOptions()}
            if shape == "map":
                variants["map, a task run per step"] = PrefectOptions(task_per_step=True)
            ours = {
                title: partial(
                    to_flow(workflow, shapes.HOST, options=options), given, return_state=True
                )
                for title, options in variants.items()
            }
            contenders = {"by hand": with_prefect.RUNNERS[shape], **ours}
            seconds = medians(contenders, ROUNDS[shape], after=count)
            for title in variants:
                pair = {"by hand": seconds["by hand"], "agentrun": seconds[title]}
                report_lead(title, pair, TARGETS[title])
                print(f"  task runs: {task_runs[title]} against {task_runs['by hand']}")
