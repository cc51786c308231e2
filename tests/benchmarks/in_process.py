from functools import partial

from agentrun_core import arun_workflow
from benchmarks import shapes
from benchmarks.peers import with_langgraph, with_pydantic_graph
from benchmarks.timing import medians, one_loop, report_lead

TARGETS = {"chain": 2, "map": 2, "research": 2}


def main(_scratch):
    peers = {"LangGraph": with_langgraph.runners(), "pydantic-graph": with_pydantic_graph.runners()}
    with one_loop() as wait:
        for shape, (workflow, given) in shapes.all_shapes().items():
            contenders = {
                name: runners[shapes.peer_shape(shape)] for name, runners in peers.items()
            }
            contenders["agentrun"] = partial(arun_workflow, workflow, given, shapes.HOST)
            report_lead(shape, medians(contenders, 9, wait=wait), TARGETS.get(shape))
