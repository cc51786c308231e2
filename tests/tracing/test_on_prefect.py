"""Traces from flows, workers and clusters, with Prefect's own spans on and off."""

import json
import shutil
import uuid

import pytest

from agentrun_prefect import get_result
from support.collector import SPAN_ID, TRACE_ID, TRACEPARENT
from support.documents import agent, call, child, document, gate, is_true
from support.processes import agentrun, eventually
from support.traced import DEMO, DEMO_OUTLINE, DEMO_TOKENS, IMPORTABLE, MARKER, SECRETIVE, python
from support.workers import deployment, final_state, new_pool, prefect, retry, worker

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("api")]

HOSTS = """
import time
from pathlib import Path

from opentelemetry import trace

from agentrun_core import Host, Tool
from agentrun_prefect import ask_in_ui


def work():
    trace.get_tracer("user").start_span("inside").end()


def flaky():
    if not (failed := Path(__file__).with_name("failed")).exists():
        failed.touch()
        raise ConnectionError("once")


def hang():
    Path(__file__).with_name("hanging").touch()
    time.sleep(500)


def think(request):
    request.report_usage(input_tokens=7, cost_usd=0.25)
    return {}


tools = {fn.__name__: Tool(fn, "read") for fn in (work, flaky, hang)}
host = Host(agent=think, tools=tools, approve=ask_in_ui())
"""
OWN_PROVIDER = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
"""


@pytest.fixture(params=[True, False], ids=["telemetry on", "telemetry off"])
def telemetry(request):
    return request.param


@pytest.fixture
def env(collector, telemetry):
    return {**collector.env, "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": str(telemetry)}


@pytest.fixture(scope="module")
def pool(prefect_server, tmp_path_factory):
    name = new_pool(prefect_server)
    with worker(prefect_server, name, tmp_path_factory.mktemp("worker"), env=IMPORTABLE):
        yield name


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "hosts.py").write_text(HOSTS)
    return tmp_path


def deploy(folder, pool, source=None, host="hosts:host"):
    if source:
        (folder / "workflow.json").write_text(json.dumps(source))
    options = ["--host", host, "--pool", pool, "--name", uuid.uuid4().hex]
    done = agentrun("deploy", "workflow.json", *options, cwd=folder, env=IMPORTABLE)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def start(api, name, env, **parameters):
    found = deployment(api, name)
    variables = {"env": found["job_variables"]["env"] | env}
    path = f"/deployments/{found['id']}/create_flow_run"
    return api.post(path, parameters=parameters, job_variables=variables)["id"]


def once_exported(collector, *, runs, flows):
    """A flow run is final a moment before its process has sent its spans."""

    def arrived():
        spans = collector.spans
        ours = [span for span in spans if span.attributes.get("agentrun.node.kind") == "run"]
        return len(ours) >= runs and len(spans.of("prefect")) >= flows and spans

    return eventually(arrived)


def test_the_demo_has_one_span_for_each_step(collector, env, telemetry):
    done = agentrun("demo", "--json", env={**env, "TRACEPARENT": TRACEPARENT})

    assert json.loads(done.stdout)["trace_id"] == TRACE_ID
    spans = collector.spans
    spans.assert_whole(TRACE_ID, under=SPAN_ID)
    assert spans.of("agentrun").outline() == DEMO_OUTLINE
    assert [span["prefect.run.type"] for span in spans.of("prefect")] == ["flow"] * telemetry


def test_a_planted_marker_is_nowhere_in_what_is_exported(collector, env, tmp_path):
    (tmp_path / "workflow.json").write_text(json.dumps(SECRETIVE))
    (tmp_path / "input.json").write_text(json.dumps({"secret": MARKER}))
    arguments = ["workflow.json", "input.json", "--host", "support.traced:secretive_host", "--json"]

    done = agentrun("run", *arguments, cwd=tmp_path, env=env | IMPORTABLE)

    assert f"cannot use found {MARKER}" in done.stderr
    collector.spans.assert_whole(json.loads(done.stdout)["trace_id"])
    assert collector.spans.one("execute_tool explode").error
    assert MARKER.encode() not in collector.bytes


def test_a_provider_set_after_to_flow_is_still_the_one_used(collector):
    script = """
    from opentelemetry import trace
    from agentrun_core import load_workflow
    from agentrun_prefect import to_flow
    from support.collector import Memory
    from support.documents import code, document

    flow = to_flow(load_workflow(document(code("nothing", "s => ({})"))))
    memory = Memory()
    trace.set_tracer_provider(memory.provider)
    with memory.tracer.start_as_current_span("request"):
        result = flow({})
    memory.spans.assert_whole(result.trace_id)
    print(*[span.scope for span in memory.spans])
    """
    assert python(script, collector.env).stdout == "agentrun agentrun prefect user\n"
    assert not collector.spans


def test_a_users_flow_and_tasks_join_the_trace_across_a_retry(collector, folder):
    script = """
    from prefect import flow, task
    from agentrun_core import Host, Tool, load_workflow
    from agentrun_otel import configure
    from agentrun_prefect import run_in_flow
    from support.documents import agent, call, document
    import hosts

    work = task(hosts.work, task_run_name="their task")
    tools = {"task": Tool(work, "read"), "calls_task": Tool(lambda: work(), "read")}
    steps = agent("think"), call("task"), call("calls_task"), call("flaky")
    host = Host(agent=hosts.think, tools=hosts.tools | tools)

    @flow(retries=1)
    def nightly():
        return run_in_flow(load_workflow(document(*steps)), {}, host)

    configure()
    print(nightly().trace_id)
    """
    done = python(script, collector.env, cwd=folder)

    spans = collector.spans
    spans.assert_whole(done.stdout.strip())
    around = [spans.parent_of(span).name for span in spans.named("inside")]
    assert around == ["execute_tool task", "their task"]
    assert spans.parent_of(spans.one("their task")).name == "execute_tool calls_task"
    assert (spans.total("agentrun.replayed"), spans.total("agentrun.cost_usd")) == (3, 0.25)


def test_spans_from_a_dask_worker_nest_under_their_step(collector, folder):
    script = """
    from prefect_dask import DaskTaskRunner
    from agentrun_core import load_workflow
    from agentrun_prefect import PrefectOptions, StepOptions, to_flow
    from support.documents import call, document
    from hosts import host

    cluster = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    flow = to_flow(
        load_workflow(document(call("work", deadline_s=300))),
        host,
        options=PrefectOptions(labels={"work": StepOptions(task_runner=True)}),
        task_runner=DaskTaskRunner(cluster_kwargs=cluster),
    )
    print(flow({}).trace_id)
    """
    done = python(script, collector.env, cwd=folder)

    collector.spans.assert_whole(done.stdout.split()[-1])
    assert collector.spans.outline()[1:] == [
        "  invoke_workflow test",
        "    execute_tool work",
        "      inside",
    ]


def test_the_deployed_demo_is_one_trace(api, collector, env, telemetry, pool, tmp_path):
    shutil.copy(DEMO / "research.json", tmp_path / "workflow.json")
    name = deploy(tmp_path, pool, host="support.traced:demo_host")
    id = start(api, name, {**env, "TRACEPARENT": TRACEPARENT}, question="Why?")
    assert final_state(api, id)["type"] == "COMPLETED", api.logs(id)

    spans = once_exported(collector, runs=1, flows=telemetry)
    spans.assert_whole(get_result(id).trace_id, under=SPAN_ID)
    assert spans.of("agentrun").outline() == DEMO_OUTLINE
    assert len(spans.of("prefect")) == telemetry
    assert spans.total("gen_ai.usage.input_tokens") == DEMO_TOKENS[0]
    eventually(lambda: "agentrun.cost" in collector.metric_names)


@pytest.mark.parametrize("set_up", ["", OWN_PROVIDER], ids=["our provider", "their provider"])
def test_a_suspend_and_a_retry_leave_no_parent_missing(api, collector, pool, folder, set_up):
    (folder / "hosts.py").write_text(HOSTS + set_up)
    source = document(agent("think"), gate("check", is_true("stop")), call("flaky"))
    id = start(api, deploy(folder, pool, source), collector.env, input={"stop": True})

    once_exported(collector, runs=1, flows=1)
    api.post(f"/flow_runs/{id}/resume", run_input={"approved": True})
    once_exported(collector, runs=2, flows=2)
    assert final_state(api, id)["type"] == "FAILED"
    retry(api, id)
    spans = once_exported(collector, runs=3, flows=3)

    spans.assert_whole(get_result(id).trace_id)
    assert len(spans.named("invoke_agent think")) > 2
    assert spans.total("agentrun.cost_usd") == 0.25


def test_a_cancelled_run_is_sent_before_its_process_ends(api, collector, pool, folder):
    source = document(call("work"), call("hang", deadline_s=500))
    id = start(api, deploy(folder, pool, source), collector.env, input={})
    eventually((folder / "hanging").exists, timeout=300)
    api.post(f"/flow_runs/{id}/set_state", state={"type": "CANCELLING"})

    spans = once_exported(collector, runs=1, flows=1)
    spans.assert_whole(spans.one("inside").trace)
    assert spans.one("execute_tool hang")["agentrun.outcome"] == "cancelled"


def test_a_child_on_another_worker_nests_under_its_step(
    api, collector, env, telemetry, pool, folder
):
    inner = child("inner", agent("think"), call("work"))
    inner["workflow"]["name"] = name = f"inner-{uuid.uuid4().hex}"
    (folder / "workflow.json").write_text(json.dumps(document(inner)))
    (folder / "flows.py").write_text(
        "from hosts import host\n"
        "from agentrun_core import load_workflow\n"
        "from agentrun_prefect import child_workflow, to_flow\n"
        "workflow = load_workflow('workflow.json')\n"
        "inner = to_flow(child_workflow(workflow, 'inner'), host)\n"
    )
    variables = json.dumps({"env": env})
    options = ["--name", "d", "--pool", pool, "--job-variable", variables]
    prefect(api, "deploy", "flows.py:inner", *options, cwd=folder)
    script = f"""
    from agentrun_prefect import PrefectOptions, StepOptions, run_as_flow
    from flows import host, workflow

    options = PrefectOptions(labels=dict(inner=StepOptions(deployment="{name}/d")))
    print(run_as_flow(workflow, dict(), host, options=options).trace_id)
    """
    done = python(script, env, cwd=folder)

    spans = once_exported(collector, runs=2, flows=2 * telemetry)
    spans.assert_whole(done.stdout.strip())
    step = next(span for span in spans if "agentrun.child_flow_run_id" in span.attributes)
    (remote,) = [span for span in spans if span.parent == step.id]
    assert step["agentrun.child_flow_run_id"] in remote.attributes.values()
    assert spans.parent_of(spans.one("inside")).name == "execute_tool work"
    assert spans.total("agentrun.cost_usd") == step["agentrun.total.cost_usd"] == 0.25
