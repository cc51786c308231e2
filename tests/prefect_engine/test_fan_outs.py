import tracemalloc

import pytest

from agentrun_core import Host, ItemFailure, Observer, Tool, load_workflow
from agentrun_prefect import PrefectOptions, StepOptions, engine, run_as_flow
from support.documents import call, chain, code, document, each
from support.processes import eventually
from support.server import PrefectServer


async def double(n):
    if n == -1:
        raise ItemFailure("negative", "no")
    return n * 2


HOST = Host(tools={"double": Tool(double, effect="read")})
DOUBLE = call("double", args={"n": "{item}"})


@pytest.fixture
def small_budget(monkeypatch):
    """The same rules at a tenth of the size, so that the server has little to record."""
    monkeypatch.setattr(engine, "SHOWN_ITEMS", 10)
    monkeypatch.setattr(engine, "TASK_RUN_BUDGET", 100)


def recorded(api, result, name):
    def named():
        return [run for run in api.task_runs(result.flow_run_id) if run["name"] == name]

    return eventually(named)[0]


def run_counting(source, items, **options):
    ids = set()

    class Ids(Observer):
        def exit(self, visit):
            ids.update([visit.facts["task_run_id"]] if "task_run_id" in visit.facts else [])

    options = PrefectOptions(**options)
    result = run_as_flow(
        load_workflow(source), {"items": items}, HOST, options=options, observers=[Ids()]
    )
    return result, len(ids)


@pytest.mark.usefixtures("api", "small_budget")
@pytest.mark.parametrize(
    ("count", "options", "shown"),
    [
        (10, {}, 10),
        (11, {}, 0),
        (11, {"task_per_step": True}, 11),
        (11, {"labels": {"double": StepOptions()}}, 11),
    ],
)
def test_only_a_large_map_is_grouped(count, options, shown):
    result, steps = run_counting(
        document(each("all", "items", DOUBLE)), list(range(count)), **options
    )
    assert result.output["all"] == [n * 2 for n in range(count)]
    assert steps == shown


@pytest.mark.usefixtures("small_budget")
@pytest.mark.parametrize(("count", "successes"), [(10, 9), (11, 0)])
def test_the_steps_of_a_large_map_log_only_their_failures(api, count, successes):
    source = document(each("all", "items", DOUBLE, onItemFailure="collect", failedAs="lost"))
    result, _ = run_counting(source, list(range(-1, count - 1)), task_per_step=True)

    def lines(state):
        return api.logs(result.flow_run_id).count(f"Finished in state {state}")

    eventually(lambda: lines("Completed") > successes)  # the flow's own line comes last
    assert (lines("Completed"), lines("Failed")) == (successes + 1, 1)


@pytest.mark.usefixtures("small_budget")
def test_a_group_names_its_failed_items_and_the_map_shows_progress(api):
    source = document(
        each("all", "items", DOUBLE, onItemFailure="collect", failedAs="lost"),
        call("last", "double", args={"n": 1}),
    )
    result, _ = run_counting(source, [-1 if n == 77 else n for n in range(200)])

    last = recorded(api, result, "last")
    groups = api.task_runs(result.flow_run_id, len(last["task_inputs"]["after"]) + 1)
    assert 4 <= len(groups) - 1 <= 10
    eventually(lambda: "Item 77 failed with negative" in api.logs(result.flow_run_id))
    assert [a["data"] for a in api.artifacts(result.flow_run_id) if a["type"] == "progress"] == [
        100
    ]


@pytest.mark.usefixtures("small_budget")
def test_nested_maps_stay_within_the_budget(api):
    inner = each("inner", "item", chain(DOUBLE, DOUBLE), resultPath="double")
    result, steps = run_counting(document(each("outer", "items", inner)), [list(range(10))] * 10)
    assert result.output["outer"] == [[n * 2 for n in range(10)]] * 10
    assert steps == 0
    assert len(api.task_runs(result.flow_run_id, 10)) <= 100


def test_a_map_of_code_makes_no_task_runs(api):
    source = document(
        each("all", "items", code("twice", "s => s.item * 2", as_="twice")),
        call("last", "double", args={"n": 1}),
    )
    result, _ = run_counting(source, list(range(1000)))
    assert [run["name"] for run in api.task_runs(result.flow_run_id, 1)] == ["last"]


@pytest.mark.slow
def test_ten_thousand_items_on_a_default_server(tmp_path):
    source = document(
        each("all", "items", DOUBLE, maxConcurrency=16), call("last", "double", args={"n": 1})
    )
    peaks = []
    with PrefectServer(tmp_path) as server, server.in_use():
        for count in (1000, 10_000):
            tracemalloc.start()
            result, _ = run_counting(source, list(range(count)))
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        started = len(recorded(server, result, "last")["task_inputs"]["after"]) + 1
        states = [run["state_type"] for run in server.task_runs(result.flow_run_id, started)]

    assert result.output["all"] == list(range(0, 20_000, 2))
    assert states == ["COMPLETED"] * started
    assert started <= 101
    assert peaks[1] <= 11 * peaks[0]
