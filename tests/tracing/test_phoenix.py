"""The demo's trace in a real backend. docs/tracing.md says how to install it."""

import json
import os
import subprocess

import httpx
import pytest

from support.collector import Span, Trace
from support.processes import agentrun, eventually, free_port
from support.traced import DEMO, DEMO_OUTLINE, DEMO_TOKENS, IMPORTABLE

pytestmark = pytest.mark.optin

# Phoenix binds its gRPC port on every interface, whatever its host is set to.
WITHOUT_GRPC = """
from phoenix.server.grpc_server import GrpcServer
from phoenix.server.main import main

async def stay_closed(self):
    pass

GrpcServer.__aenter__ = stay_closed
main()
"""
TOTALS = "{ projects { edges { node { tokenCountPrompt tokenCountCompletion } } } }"


@pytest.fixture
def phoenix(tmp_path):
    python = os.environ.get("AGENTRUN_TEST_PHOENIX_PYTHON")
    assert python, "set AGENTRUN_TEST_PHOENIX_PYTHON to the python of a venv with arize-phoenix"
    port = free_port()
    settings = {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_WORKING_DIR": str(tmp_path),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    }
    server = subprocess.Popen([python, "-c", WITHOUT_GRPC, "serve"], env=os.environ | settings)

    def healthy():
        assert server.poll() is None, "Phoenix stopped"
        try:
            return client.get("/healthz").is_success
        except httpx.TransportError:
            return False

    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
            eventually(healthy, timeout=500, interval=1)
            yield client
    finally:
        server.kill()
        server.wait()


def test_phoenix_shows_the_demos_tree_and_tokens(phoenix):
    done = agentrun(
        *("run", DEMO / "research.json", DEMO / "input.json", "--engine", "local", "--json"),
        *("--host", "support.traced:demo_host"),
        env={"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{phoenix.base_url}/v1/traces", **IMPORTABLE},
    )
    assert done.returncode == 0, done.stderr

    def stored():
        rows = phoenix.get("/v1/projects/default/spans").json().get("data", [])
        return len(rows) >= len(DEMO_OUTLINE) and rows

    spans = Trace(
        Span(
            row["name"],
            row["context"]["span_id"],
            row["parent_id"] or "",
            row["attributes"],
            row["context"]["trace_id"],
        )
        for row in eventually(stored, interval=1)
    )
    spans.assert_whole(json.loads(done.stdout)["trace_id"])
    assert spans.outline() == DEMO_OUTLINE
    (project,) = phoenix.post("/graphql", json={"query": TOTALS}).json()["data"]["projects"][
        "edges"
    ]
    assert tuple(project["node"].values()) == DEMO_TOKENS
