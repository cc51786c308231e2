import uuid
from datetime import date
from functools import partial

import pytest
from prefect import flow, task
from prefect.blocks.system import Secret
from prefect.cache_policies import INPUTS
from prefect.transactions import transaction

from agentrun_core import AdmissionError, Host, ItemFailure, Tool, WorkflowError, load_workflow
from agentrun_core.authoring import define_workflow, step
from agentrun_prefect import run_as_flow, run_in_flow, to_flow, with_secrets
from agentrun_prefect.store import FlowRunStore
from support.documents import agent, call, child, document, each
from support.processes import eventually

pytestmark = pytest.mark.usefixtures("api")


def test_a_task_keeps_its_options_and_makes_one_task_run(api):
    tries = []

    @task(retries=1, task_run_name="fetch-{page}")
    def fetch(page):
        tries.append(page)
        assert len(tries) > 1
        return page

    @task(task_run_name="store")
    async def store(value):
        return value

    workflow = load_workflow(
        document(call("fetch", args={"page": 7}), call("store", args={"value": "{fetch}"}))
    )
    result = run_as_flow(
        workflow, {}, Host(tools={"fetch": Tool(fetch, effect="read"), "store": store})
    )

    runs = {run["name"]: run for run in api.task_runs(result.flow_run_id, 2)}
    assert result.output == {"fetch": 7, "store": 7}
    assert {name: run["run_count"] for name, run in runs.items()} == {"fetch-7": 2, "store": 1}
    assert [link["id"] for link in runs["store"]["task_inputs"]["wait_for"]] == [
        runs["fetch-7"]["id"]
    ]


@pytest.mark.parametrize(
    ("decorator", "advice"),
    [
        (task(retries=1), "retries=0"),
        (task(cache_policy=INPUTS), "NO_CACHE"),
        (flow(retries=2), "retries=0"),
    ],
)
def test_a_write_that_prefect_could_repeat_or_skip_is_refused(decorator, advice):
    sent = []
    workflow = load_workflow(document(call("first"), call("send")))
    host = Host(tools={"first": lambda: sent.append(1), "send": decorator(lambda: sent.append(2))})
    with pytest.raises(AdmissionError, match=advice):
        run_as_flow(workflow, {}, host)
    assert sent == []


@pytest.mark.parametrize("binding", ["tool", "partial", "function step"])
def test_a_write_with_retries_is_refused_on_any_engine_however_it_is_bound(run, binding):
    sent = []

    @task(retries=2)
    def send() -> None:
        sent.append(1)
        raise ConnectionResetError

    workflow = define_workflow(name="test", schemas={"Any": {}}, output="Any", steps=[send])
    tools = {"tool": {"send": send}, "partial": {"send": partial(send)}, "function step": {}}
    with pytest.raises(AdmissionError, match="retries=0"):
        run(workflow, {}, Host(tools=tools[binding]))
    assert sent == []


def test_a_task_as_a_function_step_gets_its_types_and_makes_one_task_run(api):
    sent = []

    @task(task_run_name="theirs")
    def book(day: date) -> date:
        sent.append(day)
        return day.replace(year=2030)

    steps = [step(book, label=label) for label in "ab"]
    workflow = define_workflow(name="test", schemas={"Any": {}}, output="Any", steps=steps)
    result = flow(lambda: run_in_flow(workflow, {"day": "2029-05-01"}), persist_result=True)()

    assert sent == [date(2029, 5, 1)] * 2
    assert result.state["b"] == "2030-05-01"
    assert [run["name"] for run in api.task_runs(result.flow_run_id, 2)] == ["theirs"] * 2


def test_equal_writes_are_both_sent_when_results_persist_by_default():
    sent = []
    send = task(lambda to: sent.append(to))
    workflow = load_workflow(document(*(call(label, "send", args={"to": 1}) for label in "ab")))
    flow(lambda: run_in_flow(workflow, {}, Host(tools={"send": send})), persist_result=True)()
    assert sent == [1, 1]


def test_a_later_failure_does_not_roll_back_a_finished_write():
    hooks = []
    send = task(lambda: "sent")
    send.on_rollback(lambda _: hooks.append("rollback"))
    send.on_commit(lambda _: hooks.append("commit"))
    workflow = load_workflow(document(child("inner", call("send"), call("fail"))))

    @flow
    def outer():
        with transaction():
            run_in_flow(workflow, {}, Host(tools={"send": send, "fail": lambda: 1 / 0}))

    with pytest.raises(WorkflowError):
        outer()
    assert hooks == ["commit"]


def test_a_resumed_run_never_gets_another_subflows_result():
    failures = [ItemFailure("flaky", "once")]

    @flow(persist_result=True)
    def lookup(word):
        return word.upper()

    def flaky():
        if failures:
            raise failures.pop()

    workflow = load_workflow(
        document(
            call("a", "lookup", args={"word": "a"}),
            call("flaky"),
            call("b", "lookup", args={"word": "b"}),
        )
    )
    host = Host(tools={"lookup": lookup, "flaky": Tool(flaky, effect="read")})
    assert to_flow(workflow, host, retries=1)().output == {"a": "A", "flaky": None, "b": "B"}


def test_an_agent_calls_a_task_under_its_own_task_run(api):
    async def curious(request):
        return {"found": await request.tools["look"](at=3)}

    look = task(lambda at: at * 2, task_run_name="look")
    host = Host(agent=curious, tools={"look": Tool(look, effect="read")})
    result = run_as_flow(load_workflow(document(agent("study"))), {}, host)

    runs = {run["name"]: run for run in api.task_runs(result.flow_run_id, 2)}
    assert result.output == {"study": {"found": 6}}
    assert runs["look"]["task_inputs"]["__parents__"][0]["id"] == runs["study"]["id"]


def test_a_secret_reaches_the_tool_and_nothing_else(api):
    name, value = f"key-{uuid.uuid4().hex}", uuid.uuid4().hex
    Secret(value=value).save(name)

    @with_secrets(key=name)
    async def fetch(page, key):
        if page:
            raise ItemFailure("denied", f"bad key {key}")
        return {"matches": key == value, "echo": f"Bearer {key}"}

    @task
    @with_secrets(key=name)
    def crash(key):
        raise ValueError(f"bad key {key}")

    pages = each(
        "pages",
        "ids",
        call("fetch", args={"page": "{item}"}),
        onItemFailure="collect",
        failedAs="lost",
    )
    host = Host(tools={"fetch": fetch, "crash": crash})
    state = to_flow(load_workflow(document(pages, call("crash"))), host)(
        {"ids": [0, 1]}, return_state=True
    )

    flow_run_id = state.state_details.flow_run_id
    journal = "".join(FlowRunStore(flow_run_id).read("").values())
    logs = eventually(
        lambda: "Finished in state Failed" in (text := api.logs(flow_run_id)) and text
    )
    assert '"matches":true' in journal
    assert "bad key ********" in journal
    assert value not in journal + logs + str(api.task_runs(flow_run_id, 3)) + state.message
