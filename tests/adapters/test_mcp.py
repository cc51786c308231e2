import os
import pickle
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import cloudpickle
import pytest

from agentrun_adapters import McpServer, ModelAgent
from agentrun_core import EffectFailure, Host, WorkflowError, load_workflow, run_workflow
from support.documents import agent, call, document
from support.processes import eventually, free_port
from support.providers import ClosedPort, calls, submits
from support.shared import REPOSITORY

SCRIPT = REPOSITORY / "tests/support/mcp_notes.py"
EFFECTS = dict.fromkeys(["add", "about", "echo", "fail", "hang"], "read") | {"append": "write"}


@pytest.fixture(scope="module")
def notes():
    with McpServer.stdio(sys.executable, SCRIPT, env={"GIVEN": "1"}) as notes:
        yield notes


@pytest.fixture
def host(notes):
    return Host(tools=notes.tools(EFFECTS))


def ask(host, tool, *, run=run_workflow, deadline_s=120, journal=None, **args):
    workflow = load_workflow(document(call(tool, args=args, deadline_s=deadline_s)))
    durable = {"journal": journal, "resume": True} if journal else {}
    return run(workflow, {}, host, **durable).state[tool]


def is_gone(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, 0)
        return False
    return True


def test_a_call_step_gets_structured_content(run, host):
    assert ask(host, "add", run=run, a=2, b=3) == {"sum": 5}


def test_text_stays_text_unless_it_is_a_json_container(host):
    assert [ask(host, "echo", text=t) for t in ("42", "[1]", "[x")] == ["42", [1], "[x"]


def test_tools_are_writes_unless_the_host_says_otherwise(notes):
    assert {tool.effect for tool in notes.tools().values()} == {"write"}
    assert list(notes.tools({"add": "read"}, prefix="notes_")) == ["notes_add"]
    with pytest.raises(WorkflowError, match=r'no tool "ecko".*echo'):
        notes.tools({"ecko": "read"})


def test_one_process_with_a_clean_environment_serves_every_run(host):
    first, second = ask(host, "about"), ask(host, "about")
    assert first["pid"] == second["pid"]
    assert "GIVEN" in first["variables"] and "AGENTRUN_HOME" not in first["variables"]


def test_a_model_calls_a_tool_by_the_servers_schema(notes, server, model):
    server.will(calls("add", a=2, b=3), submits({}))
    host = Host(agent=ModelAgent(model), tools=notes.tools({"add": "read"}))
    run_workflow(load_workflow(document(agent("sum"))), {}, host)
    offered = server.requests[0].body["tools"][0]["function"]
    assert (offered["description"], offered["parameters"]["required"]) == (
        "Adds two numbers.",
        ["a", "b"],
    )
    assert server.requests[1].body["messages"][-1]["content"] == '{"sum":5}'


def test_a_tools_error_fails_the_step(host):
    with pytest.raises(EffectFailure, match="no such note"):
        ask(host, "fail")


def test_a_deadline_leaves_the_session_usable(host):
    with pytest.raises(EffectFailure) as caught:
        ask(host, "hang", deadline_s=0.2)
    assert caught.value.code == "effect_timeout"
    assert ask(host, "add", a=1, b=1) == {"sum": 2}


def test_a_server_that_cannot_start_changed_nothing(tmp_path):
    with ClosedPort() as url:
        exits = McpServer.stdio(sys.executable, "-c", "")
        for server in (McpServer.stdio(tmp_path / "absent"), exits, McpServer.http(url)):
            with pytest.raises(EffectFailure, match="cannot reach the MCP server") as caught:
                server.tools()
            assert caught.value.changed is False


@pytest.mark.slow
def test_a_write_that_the_server_died_in_is_never_sent_again(host, tmp_path):
    file, journal = tmp_path / "notes.txt", tmp_path / "run.db"
    for _ in range(2):
        with pytest.raises(WorkflowError) as caught:
            ask(host, "append", journal=journal, file=str(file), then_die=True)
    assert caught.value.code == "effect_outcome_unknown"
    assert file.read_text() == "written\n"


@pytest.mark.slow
def test_a_server_that_died_while_idle_is_restarted_for_a_write(host, tmp_path):
    os.kill(ask(host, "about")["pid"], signal.SIGKILL)
    assert ask(host, "append", file=str(tmp_path / "notes.txt")) == {"ok": True}


@pytest.mark.slow
def test_a_pickled_host_starts_its_own_server_and_close_ends_it(notes, host):
    copy, its_host = pickle.loads(cloudpickle.dumps((notes, host)))
    with copy:
        pid = ask(its_host, "about")["pid"]
    assert pid != ask(host, "about")["pid"]
    eventually(lambda: is_gone(pid))


@pytest.mark.slow
def test_a_program_that_never_closes_its_server_still_exits():
    program = "import sys, agentrun_adapters as a; a.McpServer.stdio(*sys.argv[1:]).tools()"
    command = [sys.executable, "-c", program, sys.executable, SCRIPT]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (finished.returncode, finished.stderr) == (0, "")


@pytest.mark.slow
def test_streamable_http_with_headers():
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    port = free_port()
    with subprocess.Popen([sys.executable, SCRIPT, str(port)]) as process:
        try:
            eventually(listening)
            with McpServer.http(f"http://127.0.0.1:{port}/mcp", headers={"X-Token": "t"}) as notes:
                host = Host(tools=notes.tools(EFFECTS))
                assert ask(host, "about")["token"] == "t"
                process.kill()
                process.wait()
                with pytest.raises(EffectFailure) as caught:
                    ask(host, "append", file="never")
                assert (caught.value.retry_class, caught.value.changed) == ("connection", False)
        finally:
            process.kill()
