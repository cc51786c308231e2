"""Ten times the work against the usual size, in time and in peak memory."""

import itertools
import tracemalloc
from functools import partial

from agentrun_core import load_workflow, run_workflow
from benchmarks import shapes
from benchmarks.timing import medians, report_cost
from support.documents import agent, document


def peak_bytes(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main(scratch):
    files = (scratch / f"scaling-{number}.db" for number in itertools.count())

    def running(case):
        return partial(run_workflow, *case, shapes.HOST)

    def journaling(case):
        return lambda: running(case)(journal=next(files))

    def resuming(case):
        running(case)(journal=(journal := next(files)))
        return partial(running(case), journal=journal, resume=True)

    def loading(case):
        return partial(load_workflow, case[0].to_dict())

    def ring_of_schemas(count):
        references = [{"$ref": f"#/definitions/S{(n + 1) % count}"} for n in range(count)]
        schemas = {f"S{n}": {"items": reference} for n, reference in enumerate(references)}
        return load_workflow(document(agent("a", out="S0"), schemas=schemas)), {}

    for title, prepare, shape, size in (
        ("items", running, shapes.map_of, shapes.ITEMS),
        ("steps", running, shapes.chain_of, shapes.STEPS),
        ("nodes loaded", loading, shapes.chain_of, shapes.STEPS),
        ("schemas loaded", loading, ring_of_schemas, 100),
        ("records written", journaling, shapes.map_of, shapes.ITEMS),
        ("records resumed", resuming, shapes.map_of, shapes.ITEMS),
    ):
        runs = {"10x": prepare(shape(10 * size)), "1x": prepare(shape(size))}
        seconds = medians(runs, 9)
        report_cost(f"{title}, time", seconds["10x"] / seconds["1x"], 11, seconds)
        report_cost(f"{title}, memory", peak_bytes(runs["10x"]) / peak_bytes(runs["1x"]), 11)
