"""Set-up from the environment, in processes of their own, to a loopback receiver."""

import json
import time

import pytest

from agentrun_otel.environment import exporter_names
from agentrun_otel.flushing import PATIENCE_SECONDS
from support.collector import SPAN_ID, TRACE_ID, TRACEPARENT
from support.processes import agentrun, free_port
from support.traced import DEMO_OUTLINE, python

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
A_RUN = """
    from agentrun_core import Host, Tool, load_workflow, run_workflow
    from agentrun_otel import Tracing, auto_tracing
    from support.documents import call, document, each

    async def echo(n):
        return n

    workflow = load_workflow(document(each("all", "items", call("echo", args={"n": "{item}"}))))

    def run(observers, items=1):
        host = Host(tools={"echo": Tool(echo, "read")})
        return run_workflow(workflow, {"items": [0] * items}, host, observers=observers)
"""


def local_demo(env):
    done = agentrun("demo", "--engine", "local", "--json", env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


@pytest.mark.parametrize(
    ("env", "traces", "metrics"),
    [
        ({}, [], []),
        ({"OTEL_SERVICE_NAME": "x", ENDPOINT: ""}, [], []),
        ({ENDPOINT: "x"}, ["otlp_proto_http"], ["otlp_proto_http"]),
        ({ENDPOINT: "x", "OTEL_SDK_DISABLED": "TRUE"}, [], []),
        ({ENDPOINT: "x", "OTEL_METRICS_EXPORTER": "none"}, ["otlp_proto_http"], []),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "x"}, ["otlp_proto_http"], []),
        (
            {"OTEL_TRACES_EXPORTER": "otlp, console", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"},
            ["otlp_proto_grpc", "console"],
            [],
        ),
    ],
)
def test_the_variables_choose_the_exporters(monkeypatch, env, traces, metrics):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert (exporter_names("traces"), exporter_names("metrics")) == (traces, metrics)


def test_the_command_exports_the_demo_under_traceparent(collector):
    result, _ = local_demo({**collector.env, "TRACEPARENT": TRACEPARENT})

    assert result["trace_id"] == TRACE_ID
    collector.spans.assert_whole(TRACE_ID, under=SPAN_ID)
    assert collector.spans.outline() == DEMO_OUTLINE
    assert {"agentrun.step.duration", "agentrun.run.outcomes"} <= collector.metric_names


def test_the_console_exporter_leaves_stdout_to_the_result():
    result, stderr = local_demo({"OTEL_TRACES_EXPORTER": "console"})
    assert f"0x{result['trace_id']}" in stderr


def test_a_wrong_setting_is_named_and_the_run_goes_on():
    result, stderr = local_demo({"OTEL_TRACES_EXPORTER": "pigeon"})
    assert result["status"] == "complete" and "trace_id" not in result
    assert 'no exporter "pigeon"' in stderr and "Traceback" not in stderr


def test_without_a_provider_opentelemetry_is_not_imported():
    script = """
    import sys
    from agentrun_otel import auto_tracing
    with auto_tracing() as observers:
        print(observers, [name for name in sys.modules if name.startswith("opentelemetry")])
    """
    assert python(script, {}).stdout == "[] []\n"


def test_the_one_line_observer_sends_a_wide_map_whole_at_exit(collector):
    done = python(A_RUN + "    print(run([Tracing()], items=2000).trace_id)", collector.env)
    assert len(collector.spans) == 2 + 2 * 2000
    collector.spans.assert_whole(done.stdout.strip())


def test_the_users_provider_is_used_and_kept(collector):
    script = """
    from opentelemetry import trace
    from support.collector import Memory
    memory = Memory()
    trace.set_tracer_provider(memory.provider)
    with auto_tracing() as observers:
        run(observers)
    print(trace.get_tracer_provider() is memory.provider, len(memory.spans))
    """
    assert python(A_RUN + script, collector.env).stdout == "True 4\n"
    assert not collector.spans


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["down", "silent"])
def test_a_bad_collector_changes_no_result_and_costs_one_short_wait(collector, fault):
    collector.answering.clear()
    env = collector.env if fault == "silent" else {ENDPOINT: f"http://127.0.0.1:{free_port()}"}
    script = """
    import time
    print(time.time())
    for _ in range(10):
        with auto_tracing(), auto_tracing() as observers:
            assert run(observers).output == run([]).output
    """
    done = python(A_RUN + script, {**env, "OTEL_EXPORTER_OTLP_TIMEOUT": "600"})

    # Waiting for each run, or for the exporter's own timeout, would take longer.
    assert time.time() - float(done.stdout) < 8 * PATIENCE_SECONDS
    assert "Not waiting" in done.stderr and "Traceback" not in done.stderr
