import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from agentrun_adapters import Shell
from agentrun_core import (
    AdmissionError,
    EffectFailure,
    EffectOutcomeUnknownError,
    Host,
    Limits,
    arun_workflow,
    load_workflow,
    run_workflow,
)
from support.documents import document
from support.effects import living, shell
from support.processes import eventually

FAMILY = "trap '' TERM; sleep 600 & (sleep 600 &); echo $$ > group.tmp; mv group.tmp group; wait"


def workflow_of(command, **fields):
    return load_workflow(document(shell("sh", command, **fields), output="Value", path="sh"))


@pytest.fixture
def workspace(tmp_path):
    (folder := tmp_path / "runs" / "work").mkdir(parents=True)
    return folder


@pytest.fixture
def sh(workspace):
    def run(command, state=None, shell=None, write_paths=("**",), **fields):
        host = Host(shell=shell or Shell(), workspace=workspace, write_paths=write_paths)
        return run_workflow(workflow_of(command, **fields), state or {}, host).output

    return run


def assert_group_ends(workspace):
    group = int((workspace / "group").read_text())
    eventually(lambda: not living(pgid=group), timeout=20)


def test_a_command_runs_in_a_workspace_that_is_its_runs_alone(run):
    workflow = workflow_of("ls; cat; touch mine; pwd -P; echo é >&2")
    first, second = (run(workflow, {}, Host(shell=Shell())).output for _ in range(2))
    assert (first["code"], first["stderr"], first["truncated"]) == (0, "é\n", False)
    assert first["stdout"] != second["stdout"]
    assert Path(second["stdout"].strip(), "mine").exists()


def test_it_is_off_unless_the_host_grants_it():
    with pytest.raises(AdmissionError, match=r"Host\(shell=\.\.\.\)"):
        run_workflow(workflow_of("true"), {}, Host())


def test_the_environment_is_clean_and_the_hosts_variables_win(sh, workspace, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "secret")
    given = {"MODE": "document", "LIST": "{list}"}
    lines = sh("env", {"list": [1, "a"]}, Shell(env={"MODE": "host"}), env=given)["stdout"]
    env = dict(line.split("=", 1) for line in lines.splitlines())
    assert "SOME_TOKEN" not in env
    assert (env["MODE"], env["LIST"], env["HOME"]) == ("host", '[1,"a"]', str(workspace))
    assert len(env["AGENTRUN_IDEMPOTENCY_KEY"]) == 64


@pytest.mark.parametrize(
    "text", ["$(touch x)", "`touch x`", "'; touch x; '", '"; touch x; "', "a\ntouch x", "../../etc"]
)
def test_text_from_state_stays_text(sh, workspace, text):
    result = sh('printf "%s|{text}" "$TEXT"', {"text": text}, env={"TEXT": "{text}"})
    assert result["stdout"] == text + "|{text}"
    assert list(workspace.iterdir()) == []


@pytest.mark.parametrize("text", ["a\0b", "\ud800", "x" * 3_000_000], ids=["nul", "half", "long"])
def test_a_value_that_no_environment_can_hold_is_refused(sh, text):
    with pytest.raises(EffectFailure, match="could not start") as caught:
        sh("true", {"text": text}, env={"TEXT": "{text}"})
    assert not caught.value.changed


def test_output_is_capped_and_need_not_be_utf8(sh):
    result = sh(r"yes | head -c 20000000; printf '\377' >&2", shell=Shell(max_output_bytes=4))
    assert result == {"code": 0, "stdout": "y\ny\n", "stderr": "\ufffd", "truncated": True}


@pytest.mark.parametrize(
    ("command", "message"),
    [("echo no disk >&2; exit 3", "status 3: no disk"), ("kill -9 $$", "137")],
)
def test_a_failed_command_fails_the_step(sh, command, message):
    with pytest.raises(EffectFailure, match=f"effect_exit.*{message}"):
        sh(command)


def test_a_document_can_retry_or_poll_an_exit(sh):
    third_time = "echo >> {0}; test $(wc -l < {0}) -eq 3"
    assert sh(third_time.format("a"), retry={"attempts": 3, "backoff_s": 0})["code"] == 0
    until = {"predicate": "field_equals", "path": "code", "value": 0}
    poll = {"until": until, "interval_s": 0.1, "deadline_s": 60}
    assert sh(third_time.format("b"), poll=poll)["code"] == 0


def test_the_files_that_it_produces_are_checked(sh):
    assert sh('touch "$F"', {"f": "a b"}, env={"F": "{f}"}, produces=["{f}"])["code"] == 0
    with pytest.raises(EffectFailure, match=r"effect_produces_missing.*report\.pdf"):
        sh("true", produces=["report.pdf"])


@pytest.mark.parametrize("path", ["../../etc", "/etc", "up/file"])
def test_a_produced_path_outside_the_workspace_is_refused_beforehand(sh, workspace, path):
    (workspace / "up").symlink_to(workspace.parent)
    with pytest.raises(EffectFailure, match="effect_path_escape"):
        sh("touch ran", {"path": path}, produces=["{path}"])
    assert not (workspace / "ran").exists()


def test_a_produced_path_must_be_granted(sh, workspace):
    with pytest.raises(EffectFailure, match="effect_not_granted"):
        sh("touch ran", write_paths=["out/**"], produces=["ran"])
    assert not (workspace / "ran").exists()


def test_a_produced_link_out_of_the_workspace_is_refused(sh, workspace):
    (workspace.parent / "private").touch()
    with pytest.raises(EffectFailure, match="effect_path_escape") as caught:
        sh("ln -s ../private out", produces=["out"])
    assert caught.value.changed


def test_the_group_is_gone_after_the_deadline(sh, workspace):
    with pytest.raises(EffectOutcomeUnknownError):
        sh(FAMILY, deadline_s=2, retry={"attempts": 3})
    assert_group_ends(workspace)


def test_the_group_is_gone_after_a_cancel(workspace):
    host = Host(shell=Shell(), workspace=workspace, limits=Limits(cancel_seconds=0))

    async def main():
        run = asyncio.create_task(arun_workflow(workflow_of(FAMILY), {}, host))
        await asyncio.to_thread(eventually, (workspace / "group").exists)
        assert len(living(pgid=int((workspace / "group").read_text()))) == 3
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run
        assert_group_ends(workspace)

    asyncio.run(main())


def test_the_group_is_gone_after_the_command_ends(sh, workspace):
    assert sh(FAMILY.removesuffix("wait") + "echo bye")["stdout"] == "bye\n"
    assert_group_ends(workspace)


def test_the_group_is_gone_after_the_host_is_killed(workspace):
    program = (
        "import json, sys; from agentrun_adapters import Shell; import agentrun_core as a; "
        "a.run_workflow(a.load_workflow(json.loads(sys.argv[1])), {}, "
        "a.Host(shell=Shell(), workspace=sys.argv[2]))"
    )
    text = json.dumps(document(shell("sh", FAMILY)))
    with subprocess.Popen([sys.executable, "-c", program, text, workspace]) as host:
        eventually((workspace / "group").exists)
        host.kill()
    assert_group_ends(workspace)
