import operator
import uuid
from itertools import pairwise
from typing import Annotated, Any, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

from benchmarks import shapes


class State(TypedDict, total=False):
    value: Any
    records: list
    items: list
    results: Annotated[list, operator.add]


class Collected(TypedDict):
    results: Annotated[list, operator.add]


async def step(state: State):
    return {"value": await shapes.leaf(state["value"])}


async def last_step(state: State):
    return {"results": [await shapes.leaf(state["value"])]}


def sequence(functions, **options):
    graph, names = StateGraph(State, **options), [f"s{n}" for n in range(len(functions))]
    for name, function in zip(names, functions, strict=True):
        graph.add_node(name, function)
    for before, after in pairwise([START, *names, END]):
        graph.add_edge(before, after)
    return graph


def fan(length, planned):
    graph = StateGraph(State)
    graph.add_node(
        "each", sequence([step] * (length - 1) + [last_step], output_schema=Collected).compile()
    )

    async def plan(state: State):
        return {"items": await shapes.plan()}

    async def report(state: State):
        return {"value": await shapes.leaf(state["results"])}

    if planned:
        graph.add_node(plan).add_node(report).add_edge(START, "plan").add_edge("each", "report")
    graph.add_conditional_edges(
        "plan" if planned else START,
        lambda state: [Send("each", {"value": item}) for item in state["items"]],
    )
    return graph


def runners(checkpointer=None):
    def runner(graph, given):
        compiled = graph.compile(checkpointer=checkpointer)
        limits = {"recursion_limit": 1000, "max_concurrency": shapes.CONCURRENCY}
        return lambda: compiled.ainvoke(
            given, {**limits, "configurable": {"thread_id": uuid.uuid4().hex}}
        )

    return {
        "chain": runner(sequence([step] * shapes.STEPS), {"value": shapes.VALUE}),
        "map": runner(fan(2, planned=False), {"items": list(range(shapes.ITEMS))}),
        "research": runner(fan(3, planned=True), {"value": None}),
        "1 MB": runner(
            sequence([step] * shapes.CARRYING_STEPS),
            {"value": shapes.VALUE, "records": shapes.RECORDS},
        ),
    }
