"""SIGKILL at every journal and dispatch boundary, and racing resumers, on SQLite."""

import json
import multiprocessing
import signal

import pytest

from agentrun_core.journal.recovery import Recovery
from support.crashing import REPORT, WRITES, attempt_locally, settle

UNSETTLED = ("effect_outcome_unknown", "agent_interrupted")

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["support.crashing"])


@pytest.fixture(autouse=True)
def importable_helpers(monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath / "tests"))


def start(folder, ledger, fatal=None):
    folder.mkdir(exist_ok=True)
    process = processes.Process(target=attempt_locally, args=(str(folder), ledger.url, fatal))
    process.start()
    return process


def attempt(folder, ledger, fatal=None):
    """The outcome, or None if the process was killed."""
    process = start(folder, ledger, fatal)
    process.join()
    if process.exitcode == -signal.SIGKILL:
        return None
    assert process.exitcode == 0
    return json.loads((folder / "outcome.json").read_text())


def recover(folder, ledger, expected):
    """Whether it took reconciling."""
    outcome = attempt(folder, ledger)
    if stopped := "code" in outcome:
        assert outcome["code"] in UNSETTLED, outcome["message"]
        assert "agentrun reconcile" in outcome["message"]
        assert settle(Recovery(folder / "run.db"), ledger, folder.name)
        outcome = attempt(folder, ledger)
    assert outcome.get("output") == expected, (folder.name, outcome)
    assert ledger.names(folder.name) == WRITES, folder.name
    again = attempt(folder, ledger)
    assert again["output"] == expected
    assert all(point.startswith("commit") for point in again["crossed"]), folder.name
    assert [file.read_text() for file in folder.glob("artifacts/*/*")] == [REPORT]
    return stopped


def test_a_write_that_was_sent_when_the_process_died_is_not_sent_again(tmp_path, ledger):
    expected = attempt(tmp_path / "unbroken", ledger)["output"]
    assert attempt(tmp_path / "killed", ledger, "sent:2") is None
    assert recover(tmp_path / "killed", ledger, expected)


@pytest.mark.slow
def test_a_kill_at_every_boundary(tmp_path, ledger):
    unbroken = attempt(tmp_path / "unbroken", ledger)
    assert ledger.names("unbroken") == WRITES
    kinds = {point.partition(":")[0] for point in unbroken["crossed"]}
    assert kinds == {
        *("commit", "committed", "send", "sent", "read", "answered"),
        *("ask", "submit", "deliver", "delivered"),
    }
    killed, reconciled = [], []
    for point in unbroken["crossed"]:
        folder = tmp_path / point.replace(":", "-")
        if attempt(folder, ledger, point) is None:
            killed.append(point)
        else:  # commits are grouped by timing, so a run can have a few fewer
            assert point.startswith("commit")
        if recover(folder, ledger, unbroken["output"]):
            reconciled.append(point)
    print(f"{len(killed)} kills, of which {len(reconciled)} needed reconciling")
    assert {point for point in killed if point.startswith("sent")} <= set(reconciled)
    assert 0 < len(reconciled) < len(killed)


@pytest.mark.slow
def test_processes_that_resume_together_never_send_a_write_twice(tmp_path, ledger):
    expected = attempt(tmp_path / "unbroken", ledger)["output"]
    for number in range(8):
        folder = tmp_path / f"race-{number}"
        assert attempt(folder, ledger, "read:0") is None
        racers = [start(folder, ledger) for _ in range(3)]
        for racer in racers:
            racer.join()
        assert [racer.exitcode for racer in racers] == [0, 0, 0]
        assert len(names := ledger.names(folder.name)) == len(set(names))
        recover(folder, ledger, expected)
