"""The four shapes as documents. Every leaf does nothing, and every result is schema-checked."""

from agentrun_core import Host, Tool, load_workflow
from support.documents import agent, call, chain, child, document, each

STEPS, ITEMS, CHILDREN, CARRYING_STEPS, CONCURRENCY = 200, 500, 50, 50, 16

VALUE = {"n": 1}
RECORDS = [
    {"id": n, "name": f"record {n}", "score": n / 7, "tags": ["a", "b"], "text": "x" * 170}
    for n in range(4000)
]
"""About 1 MB as JSON."""

SCHEMAS = {
    "Step": {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]},
    "Plan": {"type": "array", "items": {"type": "integer"}},
}


async def leaf(*_request, **_arguments):
    return VALUE


async def plan():
    return list(range(CHILDREN))


HOST = Host(
    agent=leaf, tools={"leaf": Tool(leaf, "read"), "plan": Tool(plan, "read"), "write": leaf}
)


def steps(count, first, **also):
    """Calls and agents in turn, each reading what the one before it wrote."""
    sources = [first] + [f"s{number}" for number in range(count - 1)]
    return [
        agent(f"s{number}", state={"value": f"{{{source}}}", **also}, out="Step")
        if number % 2
        else call(f"s{number}", "leaf", args={"value": f"{{{source}}}", **also}, out="Step")
        for number, source in enumerate(sources)
    ]


def workflow(*nodes, path):
    return load_workflow(document(*nodes, schemas=SCHEMAS, output="Value", path=path))


def chain_of(count):
    return workflow(*steps(count, "value"), path=f"s{count - 1}"), {"value": VALUE}


def map_of(count):
    body = chain(*steps(2, "item"))
    everything = each("all", "items", body, maxConcurrency=CONCURRENCY, resultPath="s1")
    return workflow(everything, path="all"), {"items": list(range(count))}


def research():
    study = child("study", *steps(3, "topic"), input={"topic": "{item}"}, path="s2")
    study["workflow"]["schemas"] |= SCHEMAS
    return workflow(
        call("plan", out="Plan"),
        each("findings", "plan", study, maxConcurrency=CONCURRENCY),
        agent("report", state={"findings": "{findings}"}, out="Step"),
        path="report",
    ), {}


def carrying(*, read):
    """With `read`, every step is handed the records, and so each tool gets a copy of them."""
    nodes = steps(CARRYING_STEPS, "value", **({"records": "{records}"} if read else {}))
    return workflow(*nodes, path=f"s{CARRYING_STEPS - 1}"), {"value": VALUE, "records": RECORDS}


def peer_shape(shape):
    """The peers pass state by reference, so they have one way to carry it."""
    return shape.removesuffix(", unread")


def all_shapes():
    """Each shape's workflow and input."""
    return {
        "chain": chain_of(STEPS),
        "map": map_of(ITEMS),
        "research": research(),
        "1 MB": carrying(read=True),
        "1 MB, unread": carrying(read=False),
    }
