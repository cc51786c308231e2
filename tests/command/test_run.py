import json
import os
import pty
import subprocess
from importlib.resources import files

import pytest

from support.documents import agent, call, document
from support.processes import BIN, agentrun

DEMO = files("agentrun_command") / "demo"
RESEARCH = [DEMO / "research.json", DEMO / "input.json", "--script", DEMO / "script.json"]
LOCAL = ["--engine", "local"]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_demo_runs_as_a_flow_and_says_that_it_is_scripted(api):
    done = agentrun("demo", "--json")
    result = json.loads(done.stdout)

    assert (done.returncode, result["status"]) == (0, "complete")
    assert "scripted" in done.stderr
    assert api.flow_run(result["flow_run_id"])["flow_version"] == result["pin"]
    assert len(api.task_runs(result["flow_run_id"], 14)) == 14


def test_without_evidence_the_demo_escalates_before_any_finding():
    done = agentrun("demo", "--no-evidence", "--json", *LOCAL)
    assert (done.returncode, json.loads(done.stdout)["status"]) == (2, "escalated")
    assert " agent, " not in done.stderr


def test_a_higher_threshold_escalates_and_is_refused_under_the_old_pin(here):
    pin = agentrun("pin", RESEARCH[0]).stdout.strip()
    strict = here / "strict.json"
    strict.write_text(RESEARCH[0].read_text().replace('"gte": 0.8', '"gte": 0.99'))

    assert agentrun("run", *RESEARCH, *LOCAL, "--pin", pin).returncode == 0
    assert agentrun("run", strict, *RESEARCH[1:], *LOCAL).returncode == 2
    refused = agentrun("run", strict, *RESEARCH[1:], "--pin", pin, "--json")
    assert (refused.returncode, json.loads(refused.stdout)["error"]["code"]) == (1, "pin_mismatch")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.json"], "cannot read missing.json"),
        (["broken.json"], "line 2, column 1"),
        ([RESEARCH[0], "wrong.json", *RESEARCH[2:]], "/question"),
        ([*RESEARCH[:2], "--host", "nowhere:host"], "No module named 'nowhere'"),
        (RESEARCH[:2], "needs an agent"),
        ([*RESEARCH, "--engine", "cloud"], "cloud"),
        ([*RESEARCH, "--resume"], "--journal"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_a_short_message_and_starts_no_server(here, arguments, cause):
    (here / "broken.json").write_text('{"v": 2\n"name"')
    (here / "wrong.json").write_text('{"question": 5}')
    done = agentrun("run", *arguments)

    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr and "server" not in done.stderr


def test_a_failure_on_prefect_shows_its_cause_and_a_journal_resumes_it(api, here):
    (here / "doc.json").write_text(json.dumps(document(call("send"), agent("flaky"))))
    (here / "hosts.py").write_text(
        "import os\n"
        "from agentrun_core import Host\n"
        "def agent(request):\n"
        "    return {'key': os.environ['NEEDED']}\n"
        "host = Host(agent=agent, tools={'send': lambda: print('sending')})\n"
    )
    command = ["run", "doc.json", "--host", "hosts:host", "--journal", "run.db", "--json"]

    failed = agentrun(*command)
    report = json.loads(failed.stdout)
    assert (failed.returncode, report["status"], report["error"]["label"]) == (1, "failed", "flaky")
    assert "NEEDED" in report["error"]["message"] and "Traceback" not in failed.stderr
    assert api.flow_run(report["flow_run_id"])["state_type"] == "FAILED"

    resumed = agentrun(*command, "--resume", env={"NEEDED": "here"})
    assert json.loads(resumed.stdout)["output"] == {"send": None, "flaky": {"key": "here"}}
    assert "sending" in failed.stderr and "sending" not in resumed.stderr


def test_a_terminal_shows_live_progress_and_text_cannot_drive_it(here):
    label = "\x1b]0;title\x07[bold]"
    (here / "doc.json").write_text(json.dumps(document(agent(label))))
    (here / "script.json").write_text(json.dumps({"gen": {"/root/steps/0": {"submission": {}}}}))
    ours, theirs = pty.openpty()
    command = [BIN / "agentrun", "run", "doc.json", "--script", "script.json", *LOCAL]
    subprocess.run(
        command, stdout=theirs, stderr=theirs, env={**os.environ, "TERM": "xterm"}, check=True
    )
    screen = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)

    assert "steps done" in screen
    assert "\x1b]0;" not in screen and "\\u001b]0;title\\u0007[bold]" in screen


@pytest.mark.parametrize("command", [["pin"], ["inspect"], ["validate"], ["run", *LOCAL]])
def test_commands_that_do_not_run_on_prefect_do_not_import_it(command):
    source = json.dumps(document({"node": "code", "label": "c", "code": "s => ({})"}))
    done = agentrun(*command, "-", input=source, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "pydantic" in imported and "prefect" not in imported
