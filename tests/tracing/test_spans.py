"""What a trace says."""

import asyncio
import json
from contextlib import suppress

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from pydantic_ai import Agent
from pydantic_ai.models.instrumented import InstrumentationSettings

from agentrun_adapters import ModelAgent, OpenAICompatible
from agentrun_core import (
    EffectFailure,
    Host,
    Tool,
    WorkflowError,
    arun_workflow,
    load_workflow,
    run_workflow,
)
from agentrun_core.document.files import read_json
from agentrun_otel import Tracing
from support.collector import SPAN_ID, TRACE_ID, TRACEPARENT, Memory
from support.documents import agent, call, code, document, each, gate, is_true, node, parallel
from support.providers import ProviderServer, submits
from support.traced import DEMO, DEMO_OUTLINE, DEMO_TOKENS, demo_host

NOTHING = code("nothing", "s => ({})")
COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def traced(memory, *steps, input=None, schemas=None, run=run_workflow, **host):
    workflow = load_workflow(document(*steps, schemas=schemas))
    return run(workflow, input or {}, Host(**host), observers=memory.observers())


def failing_once(error):
    errors = [error]

    def tool():
        if errors:
            raise errors.pop()

    return Tool(tool, "read")


async def spending(request):
    request.report_usage(input_tokens=7, output_tokens=2, cost_usd=0.25, model="m", provider="p")
    return {}


def test_the_demo_is_one_tree_with_its_pin_and_spend(run, memory):
    workflow = load_workflow(DEMO / "research.json")
    result = run(workflow, read_json(DEMO / "input.json"), demo_host, observers=memory.observers())
    spans = memory.spans

    spans.assert_whole(result.trace_id)
    assert spans.outline() == DEMO_OUTLINE
    assert not spans.repeated_paths()
    assert {span["agentrun.pin"] for span in spans} == {workflow.pin}
    tokens = spans.total("gen_ai.usage.input_tokens"), spans.total("gen_ai.usage.output_tokens")
    assert tokens == DEMO_TOKENS
    root = spans.one("invoke_workflow research")
    assert spans.total("agentrun.cost_usd") == root["agentrun.total.cost_usd"] == 2.5
    assert root["gen_ai.workflow.name"] == "research"
    plan = spans.one("invoke_agent plan")
    assert (plan["gen_ai.agent.name"], plan["gen_ai.request.model"]) == ("plan", "writer")
    sifts = spans.named("sift subquestion/screen")
    assert all(0 < sift["agentrun.kept"] <= sift["agentrun.items"] for sift in sifts)


def test_spans_and_the_summary_name_prefects_runs(api, memory):
    from agentrun_prefect import run_as_flow

    result = traced(memory, agent("think"), NOTHING, agent=spending, run=run_as_flow)

    (task_run,) = api.task_runs(result.flow_run_id, 1)
    assert memory.spans.one("invoke_agent think")["agentrun.task_run_id"] == task_run["id"]
    assert {span["agentrun.flow_run_id"] for span in memory.spans} == {result.flow_run_id}
    assert any(result.trace_id in str(found["data"]) for found in api.artifacts(result.flow_run_id))


def test_passes_branches_attempts_repairs_and_tools_nest(memory):
    async def learner(request):
        return {"n": await request.tools["one"]() if request.feedback else "one"}

    retry = {"attempts": 2, "backoff_s": 0, "on": ["http_5xx"]}
    traced(
        memory,
        node("loop", "again", body=NOTHING, until=is_true("never"), maxIters=2),
        parallel("both", call("flaky", retry=retry), agent("count", out="Count", tools=["one"])),
        input={"never": False},
        schemas={"Count": COUNT},
        agent=learner,
        tools={
            "flaky": failing_once(EffectFailure("busy", retry_class="http_5xx")),
            "one": Tool(lambda: 1, "read"),
        },
    )
    spans = memory.spans

    assert spans.outline() == [
        "invoke_workflow test",
        "  loop again",
        *["    pass again", "      code nothing"] * 2,
        "  parallel both",
        "    branch both",
        "      execute_tool flaky",
        *["        attempt flaky"] * 2,
        "    branch both",
        "      invoke_agent count",
        "        repair count",
        "        execute_tool one",
    ]
    loop = spans.one("loop again")
    assert (loop["agentrun.reason"], loop["agentrun.iterations"]) == ("bound_reached", 2)
    assert [(span.name, span["agentrun.attempt"]) for span in spans if span.error] == [
        ("attempt flaky", 1)
    ]


def test_a_route_says_why_it_went_where_it_did(memory):
    odds = {"fast": 0.6, "slow": 0.4}
    answer = {"type": "choice", "choice": "fast", "probabilities": odds, "confidence": 0.6}
    route = node(
        "route",
        "speed",
        instructions="Which?",
        state={"of": "this"},
        branches={name: {"criteria": name, "body": code(name, "s => ({})")} for name in odds},
        unsure={"branch": "slow", "gte": 0.9},
    )
    traced(memory, route, judge=lambda _: {"answers": {"branch": answer}, "cost_usd": 0.1})

    span = memory.spans.one("route speed")
    assert json.loads(span["agentrun.probabilities"]) == odds
    told = [span[f"agentrun.{name}"] for name in ("branch", "taken", "unsure")]
    assert told == ["fast", "slow", True]
    assert memory.spans.outline()[2:] == ["    decision speed", "    code slow"]
    assert memory.spans.total("agentrun.cost_usd") == 0.1


def test_an_escalation_is_not_an_error(run, memory):
    body = gate("check", is_true("item"))
    traced(memory, each("all", "items", body), input={"items": [True]}, run=run)

    assert {(span["agentrun.outcome"], span.error) for span in memory.spans} == {
        ("escalated", None)
    }
    assert memory.spans.one("escalate check")["agentrun.escalation"] == "review"


def test_a_failure_marks_its_step_and_a_stopped_sibling_is_no_error(memory):
    async def wait():
        await asyncio.sleep(60)

    tools = {"wait": Tool(wait, "read"), "broken": failing_once(KeyError())}
    with pytest.raises(WorkflowError) as caught:
        traced(memory, parallel("both", call("wait"), call("broken")), tools=tools)

    broken, sibling = memory.spans.one("execute_tool broken"), memory.spans.one("execute_tool wait")
    assert broken.error == f"{caught.value.code} (KeyError)"
    assert broken["error.type"] == caught.value.code
    assert (sibling["agentrun.outcome"], sibling.error) == ("cancelled", None)
    assert memory.spans.one("invoke_workflow test").error


def test_a_tools_own_spans_nest_under_its_step(run, memory):
    def in_thread(n):
        memory.tracer.start_span(f"thread {n}").end()

    async def on_loop(n):
        await asyncio.sleep(0)
        memory.tracer.start_span(f"loop {n}").end()

    calls = [call(name, args={"n": "{item}"}) for name in ("thread", "loop")]
    tools = {"thread": Tool(in_thread, "read"), "loop": Tool(on_loop, "read")}
    everything = each("all", "items", parallel("both", *calls))
    traced(memory, everything, input={"items": [0, 1, 2]}, tools=tools, run=run)

    spans = memory.spans
    assert len(spans.of("user")) == 6
    for span in spans.of("user"):
        (tool, n), step = span.name.split(), spans.parent_of(span)
        assert step["gen_ai.tool.name"] == tool
        assert f"/items/{n}/" in step["agentrun.execution_path"]


def test_pydantic_ais_spans_nest_under_their_step_and_tokens_count_once(run, memory):
    workflow = load_workflow(document(agent("count", out="Count"), schemas={"Count": COUNT}))
    Agent.instrument_all(InstrumentationSettings(tracer_provider=memory.provider))
    try:
        with ProviderServer() as server:
            server.will(submits({"n": 3}))
            host = Host(agent=ModelAgent(OpenAICompatible("local", base_url=f"{server.url}/v1")))
            result = run(workflow, {}, host, observers=memory.observers())
    finally:
        Agent.instrument_all(False)

    spans = memory.spans
    spans.assert_whole(result.trace_id)
    step = spans.parent_of(spans.parent_of(spans.one("chat local")))
    assert (step["agentrun.label"], step["agentrun.input_tokens"]) == ("count", 100)
    assert spans.total("gen_ai.usage.input_tokens") == 100


@pytest.mark.parametrize(("own_model_spans", "counted"), [(False, 5), (True, 0)])
def test_a_step_counts_only_the_tokens_that_no_other_span_has(memory, own_model_spans, counted):
    def spend(request):
        request.report_usage(input_tokens=100, traced=True)
        request.report_usage(input_tokens=5)
        return {}

    observers = memory.observers(own_model_spans=own_model_spans)
    run_workflow(load_workflow(document(agent("a"))), {}, Host(agent=spend), observers=observers)
    assert memory.spans.one("invoke_agent a")["agentrun.input_tokens"] == 105
    assert memory.spans.total("gen_ai.usage.input_tokens") == counted


def test_an_active_span_is_the_parent_and_otherwise_traceparent(memory, monkeypatch):
    monkeypatch.setenv("TRACEPARENT", TRACEPARENT)
    assert traced(memory, NOTHING).trace_id == TRACE_ID
    memory.spans.assert_whole(TRACE_ID, under=SPAN_ID)

    other = Memory()
    with other.tracer.start_as_current_span("request"):
        traced(other, NOTHING)
    assert other.spans.outline() == ["request", "  invoke_workflow test", "    code nothing"]


def test_a_malformed_traceparent_starts_a_new_trace(memory, monkeypatch):
    monkeypatch.setenv("TRACEPARENT", "00-nonsense")
    result = traced(memory, NOTHING)
    memory.spans.assert_whole(result.trace_id)


def test_a_run_that_is_not_sampled_names_no_trace():
    memory = Memory(sampler=ALWAYS_OFF)
    assert traced(memory, NOTHING).trace_id is None
    assert not memory.spans


def test_one_observer_keeps_concurrent_runs_apart(memory):
    async def pause():
        await asyncio.sleep(0)

    workflow, observers = load_workflow(document(call("pause"))), memory.observers()
    host = Host(tools={"pause": Tool(pause, "read")})

    async def three():
        runs = [arun_workflow(workflow, {}, host, observers=observers) for _ in range(3)]
        return await asyncio.gather(*runs)

    assert len({result.trace_id for result in asyncio.run(three())}) == 3
    assert memory.spans.outline() == ["invoke_workflow test", "  execute_tool pause"] * 3


def resumed_after_a_failure(run, observers, journal):
    workflow = load_workflow(document(agent("think"), call("flaky")))
    host = Host(agent=spending, tools={"flaky": failing_once(OSError())})
    with suppress(WorkflowError):
        run(workflow, {}, host, journal=journal, observers=observers)
    return lambda: run(workflow, {}, host, journal=journal, resume=True, observers=observers)


def test_a_resume_stays_in_its_trace_and_replays_cost_nothing(run, memory, tmp_path):
    resume = resumed_after_a_failure(run, memory.observers(), tmp_path / "run.db")
    with memory.tracer.start_as_current_span("operator"):
        result = resume()

    spans = memory.spans.of("agentrun")
    spans.assert_whole(result.trace_id)
    thoughts = spans.named("invoke_agent think")
    assert [span.attributes.get("agentrun.replayed") for span in thoughts] == [None, True]
    assert (spans.total("agentrun.cost_usd"), spans.total("gen_ai.usage.input_tokens")) == (0.25, 7)
    second = spans.named("invoke_workflow test")[1]
    assert (second["agentrun.attempt"], second.links) == (2, (memory.spans.one("operator").id,))


def test_metrics_count_each_step_once_across_a_resume(tmp_path):
    reader = InMemoryMetricReader()
    tracing = Tracing(meter_provider=MeterProvider([reader], shutdown_on_exit=False))
    resumed_after_a_failure(run_workflow, [tracing], tmp_path / "run.db")()

    (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
    points = {metric.name: metric.data.data_points for metric in scope.metrics}

    def by(metric, *names, field="value"):
        return {
            " ".join(point.attributes[name] for name in names): getattr(point, field)
            for point in points[metric]
        }

    steps = by("agentrun.step.duration", "agentrun.label", "agentrun.outcome", field="count")
    assert steps == {"think ok": 1, "flaky failed": 1, "flaky ok": 1}
    assert by("agentrun.tokens", "gen_ai.token.type") == {"input": 7, "output": 2}
    assert by("agentrun.cost", "gen_ai.request.model") == {"m": 0.25}
    assert by("agentrun.run.outcomes", "agentrun.outcome") == {"failed": 1, "ok": 1}
