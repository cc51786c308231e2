"""It has no concurrency limit of its own, and is given none."""

from itertools import pairwise

from pydantic_graph import GraphBuilder
from pydantic_graph.join import reduce_list_append

from benchmarks import shapes


async def step(context):
    return await shapes.leaf(context.inputs)


async def plan(context):
    return await shapes.plan()


def builder():
    return GraphBuilder(state_type=dict, input_type=object, output_type=object)


def link(graph, *nodes):
    for before, after in pairwise(nodes):
        graph.add_edge(before, after)


def steps(graph, count):
    return [graph.step(step, node_id=f"s{number}") for number in range(count)]


def sequence(count):
    graph = builder()
    link(graph, graph.start_node, *steps(graph, count), graph.end_node)
    return graph.build()


def fan(length, planned):
    graph = builder()
    before = [graph.start_node, *([graph.step(plan)] if planned else [])]
    body = steps(graph, length)
    after = [graph.step(step, node_id="report")] if planned else []
    link(graph, *before)
    graph.add_mapping_edge(before[-1], body[0])
    link(graph, *body, graph.join(reduce_list_append, initial_factory=list), *after, graph.end_node)
    return graph.build()


def runners():
    def runner(graph, inputs=None, **state):
        return lambda: graph.run(state=state, inputs=inputs)

    return {
        "chain": runner(sequence(shapes.STEPS), shapes.VALUE),
        "map": runner(fan(2, planned=False), list(range(shapes.ITEMS))),
        "research": runner(fan(3, planned=True)),
        "1 MB": runner(sequence(shapes.CARRYING_STEPS), shapes.VALUE, records=shapes.RECORDS),
    }
