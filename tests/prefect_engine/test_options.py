import asyncio
import uuid

import pytest

from agentrun_core import AdmissionError, Host, Tool, WorkflowError, load_workflow
from agentrun_prefect import PrefectOptions, StepOptions, run_as_flow, to_flow
from support.documents import agent, call, child, document, each

WORKFLOW = load_workflow(document(agent("draft"), child("inner", agent("draft"), call("send"))))


async def submit(request):
    return {}


HOST = Host(agent=submit, tools={"send": lambda: None})


def test_options_apply_by_label_and_by_kind(api):
    completed = []
    options = PrefectOptions(
        kinds={"agent": StepOptions(tags=["llm"])},
        labels={
            "inner/draft": StepOptions(tags=["inner"]),
            "send": StepOptions(
                on_completion=[lambda task, run, state: completed.append(run.name)]
            ),
        },
    )
    result = run_as_flow(WORKFLOW, {}, HOST, options=options)

    tags = {run["name"]: sorted(run["tags"]) for run in api.task_runs(result.flow_run_id, 4)}
    assert tags == {
        "draft": ["llm"],
        "inner": [],
        "inner/draft": ["inner", "llm"],
        "inner/send": [],
    }
    assert completed == ["inner/send"]


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"labels": {"darft": StepOptions()}}, '"draft"'),
        ({"kinds": {"agnet": StepOptions()}}, '"agent"'),
    ],
)
def test_an_unknown_label_or_kind_is_an_error(options, hint):
    with pytest.raises(WorkflowError, match=f"did you mean {hint}"):
        to_flow(WORKFLOW, HOST, options=PrefectOptions(**options))


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (StepOptions(concurrency=["misspelt"]), "does not exist"),
        (StepOptions(rate_limits=["misspelt"]), "does not exist"),
        (StepOptions(task_runner=True), "can write"),
        (StepOptions(deployment="a/b"), "not a child workflow"),
    ],
)
def test_options_that_cannot_hold_are_refused_before_any_step(api, options, why):
    with pytest.raises(AdmissionError, match=why):
        run_as_flow(WORKFLOW, {}, HOST, options=PrefectOptions(labels={"send": options}))


def test_a_global_concurrency_limit_holds(api):
    name = f"limit-{uuid.uuid4().hex}"
    api.post("/v2/concurrency_limits/", name=name, limit=1)
    running, peaks = [], []

    async def work():
        running.append(1)
        await asyncio.sleep(0.2)
        peaks.append(len(running))
        running.pop()

    run_as_flow(
        load_workflow(document(each("all", "items", call("work")))),
        {"items": [1, 2]},
        Host(tools={"work": Tool(work, effect="read")}),
        options=PrefectOptions(labels={"work": StepOptions(concurrency=[name])}),
    )
    assert peaks == [1, 1]


def test_a_step_on_the_task_runner_makes_one_task_run_and_reports_its_usage(api):
    async def spend(request):
        request.report_usage(input_tokens=5)
        return {"found": await request.tools["look"](at=request.state["n"])}

    host = Host(agent=spend, tools={"look": Tool(lambda at: at + 1, effect="read")})
    remote = StepOptions(task_runner=True)
    workflow = load_workflow(document(call("n", "look", args={"at": 1}), agent("study")))
    result = run_as_flow(
        workflow, {}, host, options=PrefectOptions(kinds={"agent": remote, "call": remote})
    )

    assert result.output == {"n": 2, "study": {"found": 3}}
    assert result.usage.input_tokens == 5
    assert sorted(run["name"] for run in api.task_runs(result.flow_run_id, 2)) == ["n", "study"]


def test_a_failure_on_the_task_runner_comes_home_with_its_cause(api):
    host = Host(tools={"look": Tool(lambda: 1 / 0, effect="read")})
    options = PrefectOptions(labels={"look": StepOptions(task_runner=True)})
    with pytest.raises(WorkflowError, match=r'step "look".*division by zero'):
        run_as_flow(load_workflow(document(call("look"))), {}, host, options=options)
