"""Random documents, and random schemas."""

import asyncio
import itertools
import random

import jsonschema
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrun_core import Host, Tool, load_workflow, run_workflow
from agentrun_core.document.schemas import Catalog
from agentrun_core.testing.observation import Witness
from support.documents import agent, call, chain, child, code, document, each, gate, node, parallel
from support.strategies import json_values

INPUT = {"items": [1, 2], "way": "left"}


def random_document(seed):
    """Every node has a label of its own, and writes there, so the document always completes."""
    rng, labels = random.Random(seed), (f"n{number}" for number in itertools.count())
    never = {"predicate": "empty", "path": "items"}

    def build(depth):
        label = next(labels)
        leaves = [
            lambda: agent(label),
            lambda: call(label, "echo", args={"value": "{item?}"}),
            lambda: code(label, "s => Object.keys(s).sort().join()", as_=label),
            lambda: node("judge", label, state={"way": "{way}"}, out="YesNo", as_=label),
            lambda: gate(label, never),
        ]

        def some(least):
            return [build(depth - 1) for _ in range(rng.randint(least, 2))]

        def branches():
            return {name: {"body": build(depth - 1)} for name in ("left", "right")}

        containers = [
            lambda: chain(*some(1)),
            lambda: parallel(label, *some(2)),
            lambda: each(label, "items", build(depth - 1), maxConcurrency=rng.randint(1, 2)),
            lambda: node("loop", label, body=build(depth - 1), until=never, maxIters=2),
            lambda: node("route", label, valuePath="way", branches=branches(), as_=label),
            lambda: child(label, *some(1), input={"items": "{items}", "way": "{way}"}),
        ]
        return rng.choice(containers if depth else leaves)()

    return load_workflow(document(build(3), build(1)))


def observe(runner, workflow, order):
    rng = random.Random(order)

    async def dawdle(value):
        for _ in range(rng.randrange(12)):
            await asyncio.sleep(0)
        return value

    async def answer(request):
        return await dawdle({"at": request.execution_path, "keys": sorted(request.state)})

    async def judge(request):
        return await dawdle({"answers": {"ok": {"type": "noul", "noul": len(request.label) / 100}}})

    host, witness = Host(agent=answer, judge=judge, tools={"echo": Tool(dawdle, "read")}), Witness()
    observed = witness.observation(runner(workflow, INPUT, host, observers=[witness]))
    assert observed["outcome"] == "complete"
    return observed


def test_completion_order_never_changes_the_observation():
    for seed in range(60):
        workflow = random_document(seed)
        assert observe(run_workflow, workflow, 1) == observe(run_workflow, workflow, 2), seed


def test_both_engines_give_the_same_observation(api):
    from agentrun_prefect import run_as_flow

    for seed in range(12):
        workflow = random_document(seed)
        assert observe(run_as_flow, workflow, 1) == observe(run_workflow, workflow, 2), seed


small = st.integers(0, 3)
names = st.sampled_from("abc")
types = st.sampled_from(["string", "number", "integer", "boolean", "null", "array", "object"])
plain_keywords = st.fixed_dictionaries(
    {},
    optional={
        "type": types | st.lists(types, min_size=1, max_size=2, unique=True),
        "minimum": small,
        "exclusiveMaximum": small,
        "maxLength": small,
        "minItems": small,
        "required": st.lists(names, max_size=1),
    },
) | st.fixed_dictionaries({"enum": st.lists(small | names, min_size=1, max_size=3, unique=True)})
schemas = st.recursive(
    plain_keywords,
    lambda inner: st.one_of(
        st.fixed_dictionaries(
            {
                "properties": st.dictionaries(names, inner, max_size=2),
                "additionalProperties": st.booleans(),
            }
        ),
        st.fixed_dictionaries({"items": inner}),
        st.fixed_dictionaries(
            {"items": st.lists(inner, min_size=1, max_size=2), "additionalItems": st.booleans()}
        ),
        st.dictionaries(
            st.sampled_from(["anyOf", "oneOf", "allOf"]),
            st.lists(inner, min_size=1, max_size=2),
            max_size=1,
        ),
        st.fixed_dictionaries({"not": inner}),
    ),
    max_leaves=4,
)


@settings(max_examples=200)
@given(
    schemas, st.lists(json_values | st.dictionaries(names, small | names), min_size=3, max_size=3)
)
def test_the_two_schema_libraries_agree_on_draft_7(schema, values):
    ours = Catalog({"It": {"$ref": "#/definitions/Other"}, "Other": schema})["It"]
    oracle = jsonschema.Draft7Validator(schema)
    assert [not ours.problems(value) for value in values] == [oracle.is_valid(v) for v in values]


def ruin(value):
    members = value.values() if type(value) is dict else value if type(value) is list else None
    if members is not None:
        for member in members:
            ruin(member)
        value.clear()


@given(json_values)
def test_every_call_gets_the_same_arguments_whatever_the_calls_before_it_did_to_theirs(value):
    seen = []

    async def tool(given):
        seen.append(repr(given))
        ruin(given)

    calls = [call(label, "tool", args={"given": "{twice}"}) for label in "abcd"]
    given = {"twice": [value, {"again": value}]}
    result = run_workflow(load_workflow(document(*calls)), given, Host(tools={"tool": tool}))
    assert seen == [repr(given["twice"])] * 4
    assert result.state["twice"] == given["twice"]
