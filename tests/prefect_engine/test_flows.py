import asyncio
import pickle
import threading
import tracemalloc

import pytest
from prefect import Flow, flow, get_run_logger

from agentrun_core import Host, Observer, Tool, WorkflowError, load_workflow
from agentrun_prefect import arun_in_flow, get_result, run_as_flow, run_in_flow, to_flow
from support.documents import agent, call, child, code, document, each, gate, is_true, parallel
from support.processes import eventually

pytestmark = pytest.mark.usefixtures("api")

QUESTION = {
    "type": "object",
    "properties": {"question": {"type": "string"}, "deep": {"type": "boolean"}},
    "required": ["question"],
}


async def echo(request):
    return {"seen": request.state}


def reads(**tools):
    return Host(agent=echo, tools={name: Tool(fn, effect="read") for name, fn in tools.items()})


def graph(task_runs):
    """Each task run's name, with the names of those it follows and of its parent."""
    names = {run["id"]: run["name"] for run in task_runs}

    def linked(run, key):
        return sorted(names[link["id"]] for link in run["task_inputs"].get(key, []))

    return {run["name"]: (linked(run, "after"), linked(run, "__parents__")) for run in task_runs}


def asking():
    return load_workflow(
        document(agent("answer"), schemas={"In": QUESTION}, input="In", path="answer")
    )


def test_steps_are_named_task_runs_with_true_edges(api):
    workflow = load_workflow(
        document(
            call("plan", "items"),
            code("glue", "s => ({glued: true})"),
            each("research", "plan", child("study", call("search", "items"), agent("finding"))),
            parallel("both", agent("left"), agent("right")),
            child("only-code", code("sum", "s => ({})")),
            agent("write"),
        )
    )
    result = to_flow(workflow, reads(items=lambda: [1, 2]))()

    studies = ["study [0]", "study [1]"]
    assert graph(api.task_runs(result.flow_run_id, 10)) == {
        "plan": ([], []),
        **{study: (["plan"], []) for study in studies},
        **{f"study/search [{i}]": ([], [f"study [{i}]"]) for i in (0, 1)},
        **{f"study/finding [{i}]": ([f"study/search [{i}]"], [f"study [{i}]"]) for i in (0, 1)},
        "left": (studies, []),
        "right": (studies, []),
        "write": (["left", "right"], []),
    }
    flow_run = api.flow_run(result.flow_run_id)
    assert flow_run["flow_version"] == flow_run["labels"]["agentrun.pin"] == workflow.pin


def test_properties_are_parameters_and_an_omitted_one_stays_absent(api):
    research = to_flow(asking(), reads())
    result = research(question="why?")

    assert isinstance(research, Flow)
    assert result.output == get_result(result.flow_run_id).output == {"seen": {"question": "why?"}}
    assert api.flow_run(result.flow_run_id)["parameters"] == {"question": "why?"}


@pytest.mark.parametrize("given", [{"question": "why?", "deep": "no"}, {"deep": True}])
def test_the_input_schema_decides_and_nothing_is_coerced(given):
    with pytest.raises(WorkflowError, match=r"input_invalid.*#/"):
        to_flow(asking(), reads())(**given)


def test_an_input_past_prefects_parameter_limit_runs():
    question = "x" * 1_000_000
    assert to_flow(asking(), reads())(question=question).output["seen"]["question"] == question


def test_an_escalation_ends_in_a_state_named_escalated_and_emits_an_event(api):
    workflow = load_workflow(
        document(
            child("inner", agent("look"), gate("check", is_true("stop")), input={"stop": True})
        )
    )
    state = to_flow(workflow, reads())(return_state=True)
    result = state.result()

    assert (state.name, result.status, result.escalation.label) == (
        "Escalated",
        "escalated",
        "inner/check",
    )
    assert {r["name"]: r["state_name"] for r in api.task_runs(result.flow_run_id, 2)} == {
        "inner": "Escalated",
        "inner/look": "Completed",
    }
    wanted = {"resource": {"id": [f"agentrun.run.{result.run_id}"]}}
    (event,) = eventually(lambda: api.post("/events/filter", filter=wanted)["events"])
    assert (event["event"], event["payload"]["label"]) == ("agentrun.run.escalated", "inner/check")


def test_a_failure_names_its_step_and_only_the_logs_hold_the_cause(api):
    def fetch():
        get_run_logger().info("fetching now")
        raise ValueError("private words")

    state = to_flow(load_workflow(document(call("fetch"))), reads(fetch=fetch))(return_state=True)
    error = state.result(raise_on_failure=False)
    flow_run_id = state.state_details.flow_run_id
    (task_run,) = api.task_runs(flow_run_id, 1)

    for message in (state.message, task_run["state"]["message"]):
        assert '[adapter_failed] step "fetch" at /root/steps/0' in message
        assert "private" not in message
    assert error.__cause__ is None and error.__context__ is None
    assert b"private" not in pickle.dumps(error)
    eventually(
        lambda: "private words" in (logs := api.logs(flow_run_id)) and "fetching now" in logs
    )


def test_run_as_flow_raises_the_error_with_its_cause():
    with pytest.raises(WorkflowError, match="division by zero"):
        run_as_flow(load_workflow(document(call("fetch"))), {}, reads(fetch=lambda: 1 / 0))


def test_a_workflow_runs_inside_a_sync_flow_an_async_flow_and_as_a_subflow():
    workflow, host = asking(), reads()

    @flow
    def nightly():
        return run_in_flow(workflow, {"question": "a"}, host), to_flow(workflow, host)(question="b")

    @flow
    async def hourly():
        return await arun_in_flow(workflow, {"question": "c"}, host)

    results = [*nightly(), asyncio.run(hourly())]
    assert [result.output["seen"]["question"] for result in results] == ["a", "b", "c"]


def test_run_in_flow_outside_a_flow_says_so():
    with pytest.raises(WorkflowError, match="needs a running flow"):
        run_in_flow(asking(), {"question": "a"}, reads())


def test_an_adapter_that_holds_a_lock_works_and_equal_calls_are_not_merged():
    class Counter:
        def __init__(self):
            self.lock, self.count = threading.Lock(), 0

        def __call__(self):
            with self.lock:
                self.count += 1
                return self.count

    workflow = load_workflow(document(call("a", "count"), call("b", "count")))
    counting = to_flow(workflow, reads(count=Counter())).with_options(persist_result=True)
    assert counting().output == {"a": 1, "b": 2}


def test_a_step_does_not_touch_state_that_it_does_not_read():
    class Allocations(Observer):
        def enter(self, visit):
            if visit.kind == "agent":
                tracemalloc.start()

        def exit(self, visit):
            if visit.kind == "agent":
                self.peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()

    unread = [{"text": f"{number:01000}"} for number in range(10_000)]
    workflow = load_workflow(document(agent("a", state={"n": "{n}"}), path="a"))
    allocations = Allocations()
    run_as_flow(workflow, {"n": 1, "unread": unread}, reads(), observers=[allocations])
    assert allocations.peak < 1_500_000  # even a copy that shares its strings would be more


def test_the_summary_shows_the_path_and_leaves_unknown_costs_blank(api):
    async def paid(request):
        if request.label == "paid":
            request.report_usage(input_tokens=1000, output_tokens=200, cost_usd=0.25)
        return {}

    workflow = load_workflow(document(agent("paid"), agent("free | <b>")))
    result = run_as_flow(workflow, {}, Host(agent=paid))

    (summary,) = api.artifacts(result.flow_run_id)
    rows = [line for line in summary["data"].splitlines() if "| agent |" in line]
    assert rows[0].endswith("| 1,200 | 0.2500 |")
    assert rows[1].endswith("|  |  |")
    assert workflow.pin in summary["data"]
    assert "```mermaid" in summary["data"]
    assert "<b>" not in summary["data"].replace("\\<b\\>", "")
