"""Every other feature, through Python and the command, at 20 steps and at 2,000."""

import json
import subprocess
from functools import partial

from agentrun_compat import check
from agentrun_core import Recovery, inspect_document, load_workflow, run_workflow, validate_document
from agentrun_core.document.comparison import compare
from agentrun_core.testing import Recorder, dry_run, load_case, run_case
from benchmarks import shapes
from benchmarks.timing import medians
from support.processes import BIN

SIZES = (20, 2000)


def flow_source(steps):
    lines = [
        f'let s{n} = agent(a) {{ task "Do it" input {{ n: input.n }} expect V }}'
        for n in range(steps)
    ]
    head = 'workflow w(input: V) -> V { use agent "a" as a type V { n: number } pipeline {'
    return "\n".join([head, *lines, "return s0 } }"])


def features(folder, steps):
    """By name: the Python call, and the command's arguments."""
    workflow, given = shapes.chain_of(steps)
    source, edited = workflow.to_dict(), workflow.to_dict()
    edited["root"]["steps"][1]["instructions"] = "Do it well."
    folder.mkdir()
    for name, value in (("a.json", source), ("b.json", edited), ("input.json", given)):
        (folder / name).write_text(json.dumps(value))
    (folder / "w.flow").write_text(flow_source(steps))
    run_workflow(workflow, given, shapes.HOST, journal=folder / "run.db")

    def record():
        recorder = Recorder(workflow, given, shapes.HOST)
        recorder.save(
            folder / "case.json", run_workflow(workflow, given, recorder.host, observers=[recorder])
        )

    record()
    scripted = "run a.json input.json --script case.json --engine local"
    return {
        "inspect": (partial(inspect_document, source), "inspect a.json"),
        "validate": (partial(validate_document, source, given), "validate a.json input.json"),
        "compat": (partial(check, source, "dsl@beta.53"), "compat a.json --target dsl@beta.53"),
        "diff": (partial(compare, source, edited), "diff a.json b.json"),
        "compile": (partial(load_workflow, folder / "w.flow"), "compile w.flow"),
        "dry run": (partial(dry_run, workflow, given), "dry-run a.json input.json"),
        "run": (partial(run_workflow, workflow, given, shapes.HOST), scripted),
        "record": (record, f"{scripted} --record again.json"),
        "replay": (lambda: run_case(load_case(folder / "case.json")), "test case.json"),
        "status": (lambda: Recovery(folder / "run.db").status(), "status run.db"),
    }


def command(folder, arguments):
    done = subprocess.run([BIN / "agentrun", *arguments.split()], cwd=folder, capture_output=True)
    assert not done.returncode or (arguments.startswith("diff") and done.stdout), done.stderr


def main(scratch):
    rows = {}
    for steps in SIZES:
        folder = scratch / f"features-{steps}"
        for name, (call, arguments) in features(folder, steps).items():
            seconds = medians({"Python": call, "command": partial(command, folder, arguments)}, 3)
            rows.setdefault(name, []).extend(seconds.values())
    print("ms: Python and the command at", " steps, then at ".join(map(str, SIZES)), "steps")
    for name, times in rows.items():
        print(f"{name:10}", *(f"{value * 1000:9,.1f}" for value in times))
