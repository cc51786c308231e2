"""A real model. With llama.cpp's `llama-server` on PATH:

uv run tests/support/smollm_gguf.py smollm.gguf
AGENTRUN_TEST_GGUF=smollm.gguf pytest -m optin tests/adapters/test_local_model.py -s
"""

import os
import shutil
import subprocess
from contextlib import suppress

import httpx
import jsonschema
import pytest

from agentrun_adapters import ModelAgent, ModelJudge, OpenAICompatible
from agentrun_core import Host, load_workflow
from support.documents import document, node
from support.processes import eventually, free_port

pytestmark = pytest.mark.optin

TICKET = {
    "type": "object",
    "properties": {
        "customer": {"type": "string", "maxLength": 40},
        "topic": {"type": "string", "enum": ["billing", "outage", "other"]},
    },
    "required": ["customer", "topic"],
    "additionalProperties": False,
}
REFUND = {
    "type": "object",
    "properties": {"refund": {"type": "boolean", "description": "Is a refund asked for?"}},
}


@pytest.fixture(scope="module")
def llama_url(tmp_path_factory):
    def is_healthy():
        assert process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success

    weights = os.environ.get("AGENTRUN_TEST_GGUF")
    assert weights and shutil.which("llama-server"), __doc__
    port, log = free_port(), tmp_path_factory.mktemp("llama") / "log"
    url = f"http://127.0.0.1:{port}"
    command = ["llama-server", "--jinja", "--offline", "--model", weights, "--ctx-size", "2048"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--threads", "1", "--parallel", "1"]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            eventually(is_healthy)
            yield f"{url}/v1"
        finally:
            process.kill()


def test_a_document_runs_on_prefect_against_a_real_model(api, llama_url):
    from agentrun_prefect import run_as_flow

    state = {"message": "{message}"}
    instructions = "Extract the customer's name and the topic of their message."
    steps = [
        node("extract", "read", instructions=instructions, state=state, out="Ticket", as_="ticket"),
        node("judge", "check", state=state, out="Refund", as_="check"),
    ]
    schemas = {"Ticket": TICKET, "Refund": REFUND}
    workflow = load_workflow(document(*steps, schemas=schemas, output="Ticket", path="ticket"))
    model = OpenAICompatible("smollm2-135m-instruct", base_url=llama_url)
    settings = {"temperature": 0, "max_tokens": 200}
    host = Host(
        agent=ModelAgent(model, settings=settings), judge=ModelJudge(model, settings=settings)
    )
    message = "Hello, this is Maria. My invoice was charged twice. Please refund one."
    result = run_as_flow(workflow, {"message": message}, host)
    print(result.output, result.state["check$answers"], result.usage)
    jsonschema.validate(result.output, TICKET)
    assert result.flow_run_id and result.usage.output_tokens > 0
    assert 0 <= result.state["check$answers"]["answers"]["refund"]["noul"] <= 1
