"""Maps, parallels, children, hooks and events."""

import asyncio

import pytest

from agentrun_core import (
    AdmissionError,
    Host,
    ItemFailure,
    Limits,
    Observer,
    Policy,
    Tool,
    WorkflowError,
    load_workflow,
    run_workflow,
)
from support.documents import (
    agent,
    call,
    chain,
    child,
    code,
    document,
    each,
    gate,
    is_true,
    node,
    parallel,
)


def reads(**tools):
    return Host(tools={name: Tool(fn, "read") for name, fn in tools.items()})


def test_a_map_in_a_parallel_in_a_map_finishes_one_at_a_time(run):
    async def echo(n):
        return n

    def inner(label):
        return each(label, "item", call("echo", args={"n": "{item}"}), maxConcurrency=1)

    body = parallel("both", inner("left"), inner("right"))
    workflow = load_workflow(
        document(each("rows", "items", body, maxConcurrency=1, resultPath="right"))
    )
    host = Host(tools={"echo": Tool(echo, "read")}, limits=Limits(concurrency=1))
    assert run(workflow, {"items": [[1, 2], [3]]}, host).output["rows"] == [[1, 2], [3]]


def test_the_first_failure_stops_dispatch_and_cancels_running_items():
    started, cancelled = [], []

    async def work(n):
        started.append(n)
        try:
            await asyncio.sleep(0 if n == 1 else 60)
        except asyncio.CancelledError:
            cancelled.append(n)
            raise
        raise ValueError("broken")

    workflow = load_workflow(
        document(each("all", "items", call("work", args={"n": "{item}"}), maxConcurrency=2))
    )
    with pytest.raises(WorkflowError, match=r"/items/1/body.*broken"):
        run_workflow(workflow, {"items": [0, 1, 2, 3]}, reads(work=work))
    assert (started, cancelled) == ([0, 1], [0])


def test_a_collected_message_is_cut_to_300_characters():
    def work():
        raise ItemFailure("too_long", "x" * 1000)

    body = child("inner", call("work"))
    workflow = load_workflow(
        document(each("all", "items", body, onItemFailure="collect", failedAs="lost"))
    )
    assert run_workflow(workflow, {"items": [0]}, reads(work=work)).state["lost"] == [
        {"item_index": 0, "label": "inner/work", "code": "too_long", "message": "x" * 300}
    ]


def test_an_item_with_nothing_at_its_result_path_names_the_map():
    workflow = load_workflow(
        document(each("all", "items", code("c", "s => ({})"), resultPath="gone"))
    )
    with pytest.raises(WorkflowError) as caught:
        run_workflow(workflow, {"items": [0]})
    assert (caught.value.reason, caught.value.stage) == ("missing_map_result", "all")


def test_an_escalation_in_an_item_has_that_items_state():
    workflow = load_workflow(
        document(each("all", "items", gate("g", is_true("item"), summary="#{item_index}")))
    )
    result = run_workflow(workflow, {"items": [False, True]})
    assert (result.escalation.summary, result.escalation.execution_path) == (
        "#1",
        "/root/steps/0/items/1/body",
    )
    assert result.state == {"items": [False, True], "item": True, "item_index": 1}


def test_a_branch_that_writes_the_starting_value_has_not_written():
    branches = code("same", "s => ({n: 1.0})"), code("other", "s => ({n: true})")
    assert (
        run_workflow(load_workflow(document(parallel("p", *branches))), {"n": 1}).output["n"]
        is True
    )


def test_what_is_missing_in_an_untaken_branch_or_a_child_is_refused_before_any_step():
    ran = []
    branches = {
        "yes": {"body": call("first")},
        "no": {"body": child("inner", call("serch"), agent("a", sopSection="Rules"))},
    }
    workflow = load_workflow(
        document(call("first"), node("route", "r", valuePath="way", branches=branches))
    )
    with pytest.raises(AdmissionError, match='did you mean "search"') as caught:
        run_workflow(workflow, {"way": "yes"}, reads(first=lambda: ran.append(1), search=print))
    assert [issue.code for issue in caught.value.issues] == [
        "TOOL_MISSING",
        "ADAPTER_MISSING",
        "SOP_SECTION_MISSING",
    ]
    assert ran == []


def test_hooks_see_each_node_and_checkpoints_follow_only_the_top_level():
    visited, saved = [], []
    policy = Policy(
        on_visit=lambda context: visited.append((context.workflow, context.label)),
        checkpoint=lambda context: saved.append((context.label, sorted(context.state))),
    )
    same = code("same", "s => ({})")
    workflow = load_workflow(document(each("all", "items", same), child("inner", same)))
    run_workflow(workflow, {"items": [0]}, Host(policy=policy))

    assert visited[:4] == [("test", label) for label in ("chain", "all", "same", "inner")]
    assert visited[4:] == [("inner-child", "chain"), ("inner-child", "same")]
    assert saved == [("all", ["all", "items"]), ("inner", ["all", "inner", "items"])]


class Meddler(Observer):
    def __init__(self):
        self.types = []

    def event(self, event):
        self.types.append(event.type)
        event.detail.get("list", []).append("meddled")
        raise RuntimeError("ignored")


def test_neither_an_observer_nor_an_optional_checkpoint_changes_the_outcome():
    workflow, meddler = load_workflow(document(chain(code("c", "s => ({list: []})")))), Meddler()
    result = run_workflow(
        workflow, {}, Host(policy=Policy(checkpoint=lambda _: 1 / 0)), observers=[meddler]
    )
    assert result.output == {"list": []}
    assert meddler.types == ["node.start", "code.patch", "checkpoint.failed", "node.end"]
    with pytest.raises(WorkflowError, match="division by zero"):
        run_workflow(
            workflow, {}, Host(policy=Policy(checkpoint=lambda _: 1 / 0, checkpoint_required=True))
        )


def test_run_workflow_works_where_a_loop_is_already_running():
    async def notebook():
        return run_workflow(load_workflow(document(code("c", "s => ({n: 1})"))), {})

    assert asyncio.run(notebook()).output == {"n": 1}
