"""Which tools a step gets, and the record of what it called."""

import asyncio
import functools
import threading
from contextlib import suppress

import pytest

from agentrun_core import (
    EffectFailure,
    EffectOutcomeUnknownError,
    Host,
    MemoryStore,
    Tool,
    ToolRefusedError,
    WorkflowError,
    WorkflowStateError,
    load_workflow,
    run_workflow,
)
from support.documents import agent, call, child, code, document
from support.effects import Events

TOOLS = {
    "search": Tool(lambda q: [q], effect="read"),
    "upsert": Tool(lambda: 1, effect="idempotent"),
    "publish": lambda text: text,
}


def run_agent(model, *after, tools=None, observers=(), **host):
    step = agent("step") if tools is None else agent("step", tools=tools)
    host = Host(agent=model, **{"tools": TOOLS, **host})
    return run_workflow(load_workflow(document(step, *after)), {}, host, observers=observers).state


def list_tools(request):
    return {"tools": list(request.tools)}


@pytest.mark.parametrize(
    ("named", "default", "granted"),
    [
        (None, None, ["search"]),
        (None, ["upsert"], ["upsert"]),
        (None, [], []),
        ([], ["publish"], []),
        (["publish", "unknown"], None, ["publish"]),
    ],
)
def test_a_step_gets_the_tools_that_it_and_the_host_name(named, default, granted):
    assert run_agent(list_tools, tools=named, default_tools=default)["step"]["tools"] == granted


def test_a_child_gets_no_more_than_the_host_has():
    workflow = load_workflow(document(child("inner", agent("a"), path="a")))
    state = run_workflow(workflow, {}, Host(agent=list_tools, tools=TOOLS)).state
    assert state["inner"] == {"tools": ["search"]}


def test_what_is_dropped_or_refused_is_recorded():
    async def model(request):
        with pytest.raises(ToolRefusedError, match='no tool "publish"'):
            await request.tools["search"].dispatch("publish", {"text": "x"})
        return {}

    events = Events()
    run_agent(model, tools=["search", "unknown"], observers=[events])
    assert events.details("tools.dropped") == [{"tools": {"unknown": "the host has no such tool"}}]
    assert events.details("tool.refused") == [{"tool": "publish", "code": "effect_not_granted"}]


def test_a_tool_that_is_kept_past_its_step_is_refused():
    kept = []

    async def model(request):
        if not kept:
            kept.append(request.tools["publish"])
            return {}
        return {"published": await kept[0](text="x")}

    with pytest.raises(ToolRefusedError):
        run_agent(model, agent("later"), tools=["publish"])


def test_a_fresh_repair_gets_no_write_tools_once_the_step_has_written():
    async def model(request):
        if request.feedback:
            return list_tools(request)
        return await request.tools["publish"](text="not an object")

    assert run_agent(model, tools=list(TOOLS))["step"]["tools"] == ["search"]


def test_a_write_that_may_have_happened_ends_the_step_even_if_the_agent_tries_again():
    sent = []

    async def model(request):
        for _ in range(3):
            with suppress(WorkflowError):
                await request.tools["publish"]()
        return {}

    workflow = load_workflow(document(agent("step", tools=["publish"])))
    host = Host(agent=model, tools={"publish": lambda: sent.append(1) or 1 / 0})
    with pytest.raises(EffectOutcomeUnknownError) as caught:
        run_workflow(workflow, {}, host)
    assert (sent, caught.value.label) == ([1], "step")


def test_a_write_with_the_wrong_arguments_is_not_sent_and_can_be_corrected():
    async def model(request):
        with pytest.raises(EffectFailure, match="'text'"):
            await request.tools["publish"](txet="x")
        return {"said": await request.tools["publish"](text="x")}

    assert run_agent(model, tools=["publish"])["step"] == {"said": "x"}


def test_a_decorator_may_supply_some_of_a_tools_arguments():
    def query(session, q):
        return [session, q]

    tool = functools.wraps(query)(lambda **arguments: query("open", **arguments))
    workflow = load_workflow(document(call("query", args={"q": 1})))
    assert run_workflow(workflow, {}, Host(tools={"query": tool})).state["query"] == ["open", 1]


def test_a_sync_agent_can_call_tools_and_they_run_on_the_runs_loop():
    async def where():
        return threading.current_thread().name

    def model(request):
        return {"thread": asyncio.run(request.tools["where"]())}

    workflow = load_workflow(document(agent("step", tools=["where"])))
    host = Host(agent=model, tools={"where": where})
    state = run_workflow(workflow, {}, host, journal=MemoryStore()).state
    assert state["step"] == {"thread": threading.current_thread().name}


async def searcher(request):
    (await request.tools["search"](q="a")).append("changed by the agent")
    with suppress(WorkflowError):
        await request.tools["search"]()
    with suppress(WorkflowError):
        await request.tools["publish"](text="x")
    return {"step$calls": ["forged"]}


SEARCHER_CALLS = [
    {"tool": "search", "args": {"q": "a"}, "status": "ok", "result": ["a"]},
    {"tool": "search", "args": {}, "status": "failed", "code": "effect_failed"},
    {"tool": "publish", "status": "refused", "code": "effect_not_granted"},
]


def test_calls_are_recorded_in_state_only_when_the_host_asks():
    assert run_agent(searcher, record_calls=True)["step$calls"] == SEARCHER_CALLS
    assert "step$calls" not in run_agent(searcher)


def test_recorded_calls_are_the_same_on_a_resume():
    workflow, journal = load_workflow(document(agent("step"))), MemoryStore()
    for model in (searcher, lambda request: pytest.fail("it was asked again")):
        host = Host(agent=model, tools=TOOLS, record_calls=True)
        state = run_workflow(workflow, {}, host, journal=journal, resume=True).state
        assert state["step$calls"] == SEARCHER_CALLS


@pytest.mark.parametrize("source", ["s => s.step", "s => { s['step$calls'].pop() }"])
def test_a_submission_cannot_forge_the_record_by_way_of_code(source):
    with pytest.raises(WorkflowStateError, match="reserved_state_key"):
        run_agent(searcher, code("merge", source), record_calls=True)


def test_code_may_pass_the_record_on_unchanged():
    state = run_agent(searcher, code("copy", "s => ({...s})"), record_calls=True)
    assert state["step$calls"] == SEARCHER_CALLS


def test_a_call_that_is_left_running_is_recorded_and_cannot_change_state_later():
    started, finish, left = asyncio.Event(), asyncio.Event(), []

    async def slow():
        started.set()
        await finish.wait()

    async def model(request):
        if request.label == "step":
            left.append(asyncio.create_task(request.tools["slow"]()))
            await started.wait()
        else:
            finish.set()
            await left[0]
        return {}

    workflow = load_workflow(document(agent("step"), agent("later")))
    host = Host(agent=model, tools={"slow": Tool(slow, effect="read")}, record_calls=True)
    state = run_workflow(workflow, {}, host).state
    assert state["step$calls"] == [{"tool": "slow", "args": {}, "status": "unfinished"}]
