import json
import subprocess
import sys

import pytest

from agentrun_adapters import host_for_model
from agentrun_core import Host, Limits, Provider, WorkflowError, load_workflow, run_workflow
from support.documents import agent, call, child, document, node
from support.processes import agentrun
from support.providers import Reply, submits


def asking(label, **fields):
    return node("judge", label, state={"text": "x"}, out="YesNo", as_=label, **fields)


def test_the_model_is_agent_and_judge_beside_the_base_hosts_parts(server, monkeypatch, caplog):
    monkeypatch.setenv("AGENTRUN_MODEL_API_KEY", "gateway-key")
    own = Provider(lambda _: {"answers": {"ok": {"type": "noul", "noul": 0}}})
    base = Host(tools={"get": lambda: 7}, providers={"own": own}, limits=Limits(repairs=0))
    steps = [
        agent("write"),
        asking("plain", timeoutMs=100_000),
        child("inner", asking("pinned", provider="typesafe", model="jev-1")),
        asking("kept", provider="own"),
        call("get"),
    ]
    workflow = load_workflow(document(*steps))
    server.will(submits({}), submits({"q1": 1}))
    host = host_for_model("openai:llama3:8b", workflow, base_url=server.url, base=base)
    state = run_workflow(workflow, {}, host).state
    assert (state["plain"], state["kept"], state["get"]) == ({"ok": True}, {"ok": False}, 7)
    assert [request.body["model"] for request in server.requests] == ["llama3:8b"] * 3
    assert server.requests[0].headers["Authorization"] == "Bearer gateway-key"
    assert host.limits.repairs == 0
    assert "in place of the document's jev-1, typesafe" in caplog.text


@pytest.mark.parametrize(
    ("model", "base_url", "fix"),
    [
        ("gpt", None, "PROVIDER:NAME"),
        ("nobody:gpt", None, "Unknown model"),
        ("openai:gpt", None, "OPENAI_API_KEY"),
        ("anthropic:claude", None, "(?i)anthropic"),
        ("anthropic:claude", "http://127.0.0.1:1", "write openai:claude"),
        ("openai:gpt", "127.0.0.1:8080", "should look like http"),
    ],
)
def test_an_unusable_model_names_the_fix(monkeypatch, model, base_url, fix):
    monkeypatch.delenv("OPENAI_BASE_URL")  # with it, no key is needed; nothing is sent here
    with pytest.raises(WorkflowError, match=fix) as caught:
        host_for_model(model, load_workflow(document(agent("a"))), base_url=base_url)
    assert caught.value.code == "configuration"


def test_extras_are_imported_on_use_and_a_missing_one_names_its_command():
    program = """
import sys
sys.modules.update(pydantic_ai=None, typesafe_sdk=None, mcp=None)
import agentrun_adapters
for name in ("ModelAgent", "host_for_model", "Jev", "McpServer"):
    try:
        getattr(agentrun_adapters, name)
    except ImportError as error:
        print(str(error).rpartition("pip install ")[2])
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    extras = ["agents", "agents", "jev", "mcp"]
    assert printed.stdout.split() == [f'"agentrun-prefect[{e}]"' for e in extras], printed.stderr


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["local", "prefect"])
def test_the_command_runs_a_document_with_no_host_code(api, server, tmp_path, engine):
    file = tmp_path / "document.json"
    file.write_text(json.dumps(document(agent("write"), asking("check"))))
    command = ["run", file, "--engine", engine, "--json", "--model", "openai:local"]
    server.will(submits({"text": "hello"}), submits({"q1": 0.9}), Reply(401))
    finished = agentrun(*command, "--base-url", server.url)
    assert finished.returncode == 0, finished.stderr
    output = json.loads(finished.stdout)["output"]
    assert (output["write"], output["check"]) == ({"text": "hello"}, {"ok": True})
    refused = agentrun(*command, "--base-url", server.url)
    assert (refused.returncode, json.loads(refused.stdout)["error"]["code"]) == (1, "auth")
