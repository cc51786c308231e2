"""Limits that a whole run shares, at every depth and across a resume."""

import asyncio
import json
import subprocess
import sys
from contextlib import suppress

import pytest

from agentrun_core import (
    Host,
    LimitExceededError,
    Limits,
    MemoryStore,
    Tool,
    WorkflowError,
    load_workflow,
    run_workflow,
)
from support.documents import agent, call, child, document, each, node

ITEMS = {"items": list(range(10))}
JUDGE = node("judge", "judge", state={"a": 1}, out="YesNo", as_="verdict")


def nested(step, **limits):
    """Ten of the step, one at a time, each in a child in a collecting map."""
    collecting = {"maxConcurrency": 1, "onItemFailure": "collect", "failedAs": "failed"}
    result = document(each("all", "items", child("inner", step), **collecting))
    result["root"]["metadata"] = {"flow": {"limits": limits}}
    return load_workflow(result)


def spending(calls, **limits):
    """Every call is listed. Those of models each use 15 tokens and cost 0.1."""

    def model(request):
        calls.append(request.execution_path)
        request.report_usage(input_tokens=10, output_tokens=5, cost_usd=0.1)
        return {}

    def judge(request):
        calls.append(request.execution_path)
        usage = {"usage": {"input_tokens": 10, "output_tokens": 5}, "cost_usd": 0.1}
        return {"answers": {"ok": {"type": "noul", "noul": 1}}, **usage}

    tools = {"tool": lambda: calls.append("tool")}
    return Host(agent=model, judge=judge, tools=tools, limits=Limits(**limits))


@pytest.mark.parametrize(
    ("step", "limit", "value", "made"),
    [
        (agent("a"), "agent_calls", 3, 3),
        (agent("a"), "agent_calls", 0, 0),
        (JUDGE, "judge_calls", 3, 3),
        (call("tool"), "tool_calls", 3, 3),
        (agent("a"), "tokens", 40, 3),
        (JUDGE, "tokens", 45, 3),
        (agent("a"), "cost_usd", 0.8, 8),
        (JUDGE, "cost_usd", 0.25, 3),
    ],
)
def test_a_limit_stops_the_run_holds_on_a_resume_and_can_be_raised(step, limit, value, made):
    workflow, calls, journal = nested(step), [], MemoryStore()
    for _ in range(2):
        with pytest.raises(LimitExceededError) as caught:
            host = spending(calls, **{limit: value})
            run_workflow(workflow, ITEMS, host, journal=journal, resume=True)
        assert len(calls) == made
    assert f"{limit} limit of {value}; to allow more, raise Limits({limit}=" in str(caught.value)
    result = run_workflow(workflow, ITEMS, spending(calls), journal=journal, resume=True)
    usage = result.usage
    assert len(calls) == usage.agent_calls + usage.judge_calls + usage.tool_calls == 10


def test_a_limit_holds_on_both_engines_with_calls_in_flight(run):
    calls = []
    workflow = load_workflow(document(each("all", "items", agent("a"), maxConcurrency=10)))
    with pytest.raises(LimitExceededError):
        run(workflow, ITEMS, spending(calls, agent_calls=3))
    assert len(calls) <= 3


@pytest.mark.parametrize(
    ("asked", "ceiling", "made", "setting"),
    [
        (2, 5, 2, "the workflow's own limits"),
        (2, None, 2, "the workflow's own limits"),
        (9, 5, 5, r"Limits\(agent_calls="),
    ],
)
def test_a_document_can_only_lower_a_limit(asked, ceiling, made, setting):
    calls = []
    with pytest.raises(LimitExceededError, match=setting):
        run_workflow(
            nested(agent("a"), agent_calls=asked), ITEMS, spending(calls, agent_calls=ceiling)
        )
    assert len(calls) == made


def test_calls_that_failed_still_count_after_a_resume():
    calls, journal = [], MemoryStore()
    host = Host(agent=lambda request: calls.append(1) or 1 / 0, limits=Limits(agent_calls=2))
    for code in ("adapter_failed", "adapter_failed", "limit_exceeded"):
        with pytest.raises(WorkflowError, match=code):
            run_workflow(
                load_workflow(document(agent("a"))), {}, host, journal=journal, resume=True
            )
    assert len(calls) == 2


KILLED_IN_MID_STEP = """
import json, os, sys
from agentrun_core import Host, Limits, Tool, load_workflow, run_workflow

async def model(request):
    request.report_usage(cost_usd=5)
    await request.tools["die"]()  # an idempotent call waits until the journal is durable

tools = {"die": Tool(lambda: os._exit(9), effect="idempotent")}
host = Host(agent=model, tools=tools, limits=Limits(cost_usd=4))
run_workflow(load_workflow(json.loads(sys.argv[1])), {}, host, journal=sys.argv[2])
"""


def test_what_a_killed_step_spent_still_counts(tmp_path):
    source, journal, calls = document(agent("a", tools=["die"])), tmp_path / "run.db", []
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_MID_STEP, json.dumps(source), journal])
    assert killed.returncode == 9
    with pytest.raises(LimitExceededError, match="cost_usd"):
        host = spending(calls, cost_usd=4)
        run_workflow(load_workflow(source), {}, host, journal=journal, resume=True)
    assert calls == []


def test_seconds_end_a_step_that_hangs_and_are_kept_across_a_resume():
    calls, journal = [], MemoryStore()

    async def hang(request):
        calls.append(1)
        await asyncio.Event().wait()

    for seconds in (1, 0.1):
        with pytest.raises(LimitExceededError, match=r"Limits\(seconds="):
            host = Host(agent=hang, limits=Limits(seconds=seconds))
            run_workflow(nested(agent("a")), ITEMS, host, journal=journal, resume=True)
    assert calls == [1]


def test_an_agent_cannot_catch_its_way_past_the_tool_limit():
    calls = []

    async def model(request):
        for _ in range(9):
            with suppress(WorkflowError):
                await request.tools["look"]()
        return {}

    tools = {"look": Tool(lambda: calls.append(1), effect="read")}
    with pytest.raises(LimitExceededError, match="tool_calls"):
        run_workflow(
            nested(agent("a")), ITEMS, Host(agent=model, tools=tools, limits=Limits(tool_calls=2))
        )
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("fields", "turns", "setting"),
    [
        ({"max_turns": 2}, 2, "the node's max_turns"),
        ({"max_turns": 9}, 4, r"Limits\(turns="),
        ({"budget_usd": 0.3}, 3, "the node's budget_usd"),
    ],
)
def test_a_steps_own_limits(fields, turns, setting):
    taken = []

    def model(request):
        while True:
            request.begin_turn()
            taken.append(1)
            request.report_usage(cost_usd=0.1)

    host = Host(agent=model, limits=Limits(turns=4))
    with pytest.raises(LimitExceededError, match=setting):
        run_workflow(load_workflow(document(agent("a", **fields))), {}, host)
    assert len(taken) == turns


@pytest.mark.parametrize(
    "given",
    [
        {"concurrency": 0},
        {"concurrency": 0.5},
        {"code_megabytes": 0.5},
        {"tokens": True},
        {"repairs": None},
        {"seconds": "5"},
        {"cost_usd": float("nan")},
        {"agent_calls": -1},
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(given):
    with pytest.raises(ValueError, match=f"Limits.{next(iter(given))} should be"):
        Limits(**given)
