"""Real processes against a real server: kills, signals, cancels, suspends and an outage."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from agentrun_prefect import get_result
from agentrun_prefect.delivery import artifact_key
from agentrun_prefect.recovery import recovery_of, status
from support.crashing import WRITES, settle
from support.processes import BIN, eventually
from support.server import FINAL_STATES, PrefectServer

pytestmark = pytest.mark.slow

TESTS = Path(__file__).parents[1]
ALL = ["0a", "0b", "1a", "1b", "2a", "2b"]
UP_TO_HELD = ALL[:3]


class Workers:
    """Each process that it starts has a PREFECT_HOME of its own, as on another machine."""

    def __init__(self, api, ledger, folder):
        self.api, self.ledger, self.folder = api, ledger, folder
        self.release = (folder / "release").touch
        self.processes = []
        self._empty = folder / "cwd"  # a runner copies its working folder, and installs a project
        self._empty.mkdir()

    def create(self):
        flow_id = self.api.post("/flows/", name="durable")["id"]
        return self.api.post("/flow_runs/", flow_id=flow_id, state={"type": "PENDING"})["id"]

    def deploy(self, name, **parameters):
        deployment = self.api.post(
            "/deployments/",
            name=f"{name}-{self.folder.name}",
            flow_id=self.api.post("/flows/", name="durable")["id"],
            entrypoint=f"support.durable_flows.{name}",
        )
        path = f"/deployments/{deployment['id']}/create_flow_run"
        return self.api.post(path, parameters=parameters)["id"]

    def start(self, name, id, fatal=""):
        return self._spawn([sys.executable, "-m", "support.durable_flows", name, id], id, fatal)

    def execute(self, id):
        """Under Prefect's runner, which is what enforces a cancel."""
        return self._spawn([BIN / "prefect", "flow-run", "execute", id], id)

    def _spawn(self, command, id, fatal=""):
        base = self.folder / str(len(self.processes))
        env = {
            **os.environ,
            **self.api.env,
            "PYTHONPATH": str(TESTS),
            "PREFECT_HOME": f"{base}-home",
            "LEDGER": self.ledger.url,
            "RELEASE": str(self.folder / "release"),
            "RUN": id,
            "FATAL": fatal,
        }
        out, err = base.with_suffix(".out"), base.with_suffix(".err")
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(
                command,
                env=env,
                cwd=self._empty,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        process.out, process.err = out.read_text, err.read_text
        self.processes.append(process)
        return process

    def set_state(self, id, force=False, **state):
        self.api.post(f"/flow_runs/{id}/set_state", state=state, force=force)

    def retry(self, name, id):
        self.set_state(id, type="SCHEDULED", name="AwaitingRetry", force=True)
        return self.start(name, id)

    def state(self, id):
        return self.api.flow_run(id)["state_name"]

    def await_held_write(self):
        eventually(lambda: "1a" in self.ledger.names())

    def await_final_task_runs(self, id, at_least=0):
        runs = self.api.task_runs(id, at_least)
        eventually(lambda: all(r["state_type"] in FINAL_STATES for r in self.api.task_runs(id)))
        return runs

    def stop(self):
        for process in self.processes:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


@pytest.fixture
def workers(api, ledger, tmp_path):
    yield (started := Workers(api, ledger, tmp_path))
    started.stop()


def succeeded(process):
    assert process.wait(300) == 0, process.err()
    return process


def test_a_seeded_sample_of_kills(workers, ledger, api):
    unbroken = json.loads(succeeded(workers.start("sweep", workers.create())).out())
    certain = [point for point in unbroken["crossed"] if not point.startswith("commit")]
    commits = [f"{kind}:{number}" for kind in ("commit", "committed") for number in range(12)]
    choose = random.Random(3).sample
    for point in ["sent:8", "delivered:0", *choose(sorted(certain), 2), *choose(commits, 2)]:
        id = workers.create()
        assert workers.start("sweep", id, point).wait(300) == -signal.SIGKILL, point
        if (resumed := workers.retry("sweep", id)).wait(300):
            assert f"agentrun reconcile {id}" in resumed.err()
            assert settle(recovery_of(id), ledger, id)
            resumed = succeeded(workers.retry("sweep", id))
        assert json.loads(resumed.out())["output"] == unbroken["output"], point
        assert ledger.names(id) == WRITES, point
        keys = [artifact["key"] for artifact in api.artifacts(id)]
        assert keys.count(artifact_key("sweep", "report")) == 1, point
    crossed = json.loads(succeeded(workers.retry("sweep", id)).out())["crossed"]
    assert not [point for point in crossed if point.startswith(("send", "read", "ask"))]


def test_task_runs_that_a_killed_attempt_left_running_are_closed(workers, ledger, api):
    process = workers.start("plain", id := workers.create())
    workers.await_held_write()
    eventually(lambda: [r["state_type"] for r in api.task_runs(id)].count("COMPLETED") == 3)
    eventually(lambda: [r["state_type"] for r in api.task_runs(id)].count("RUNNING") == 2)
    process.kill()
    process.wait()
    (run,) = status(id)
    assert run.state == "crashed"
    recovery_of(id).reconcile(run.unknown[0]["path"], happened=True, result={"ok": True})
    succeeded(workers.retry("plain", id))
    runs = workers.await_final_task_runs(id, 9)
    crashed = sorted(run["name"] for run in runs if run["state_type"] == "CRASHED")
    assert crashed == ["one [1]", "one/a [1]"]
    assert ledger.names() == ALL


def test_identical_calls_in_a_pool_of_processes_share_no_records(workers, ledger):
    assert succeeded(workers.start("pooled", workers.create())).out().strip() == "3"
    assert ledger.names() == ["same"] * 3


def stopped_in_good_order(workers, process, id):
    process.wait(120)
    assert workers.ledger.names() == UP_TO_HELD, process.err()
    (run,) = status(id)
    assert (run.state, run.unknown) == ("stopped", []), process.err()
    workers.await_final_task_runs(id, 5)


@pytest.mark.parametrize("name", ["plain", "busy"])
def test_sigterm_stops_at_a_step_boundary(workers, ledger, name):
    process = workers.start(name, id := workers.create())
    workers.await_held_write()
    process.terminate()
    stopped_in_good_order(workers, process, id)
    assert process.returncode == -signal.SIGTERM
    assert workers.state(id) in ("Crashed", "Running")  # Prefect 3.7.0 dies before it reports
    succeeded(workers.retry(name, id))
    assert ledger.names() == ALL


@pytest.mark.parametrize("name", ["plain", "busy"])
def test_a_cancel_inside_a_child_inside_a_map(workers, api, name):
    process = workers.execute(id := workers.deploy(name))
    workers.await_held_write()
    workers.set_state(id, type="CANCELLING")
    stopped_in_good_order(workers, process, id)
    history = [state["type"] for state in api.get(f"/flow_run_states/?flow_run_id={id}")]
    assert history[-1] == "CANCELLED" and "CRASHED" not in history, process.err()


def test_a_suspend_from_the_ui_stops_at_a_step_boundary_and_resumes(workers, ledger, api):
    process = workers.execute(id := workers.deploy("plain"))
    workers.await_held_write()
    workers.set_state(id, type="PAUSED", name="Suspended", state_details={"pause_reschedule": True})
    stopped_in_good_order(workers, process, id)
    assert workers.state(id) == "Suspended"
    api.post(f"/flow_runs/{id}/resume")
    succeeded(workers.execute(id))
    assert (workers.state(id), ledger.names()) == ("Completed", ALL)


def test_a_gate_suspends_a_deployments_run_with_a_form(workers, ledger, api):
    workers.release()
    id = workers.deploy("gated", input={"xs": [0, 1]})
    for approved, written in ((True, ALL[:1]), (False, ALL[:3])):
        process = succeeded(workers.execute(id))
        assert (workers.state(id), ledger.names()) == ("Suspended", written), process.err()
        form = api.flow_run(id)["state"]["state_details"]["run_input_keyset"]
        description = api.get(f"/flow_runs/{id}/input/{form['description']}")
        assert "See" in description and "![" not in description
        api.post(f"/flow_runs/{id}/resume", run_input={"approved": approved})
    succeeded(workers.execute(id))
    assert (workers.state(id), ledger.names()) == ("Escalated", ALL[:3])
    assert "/items/1/" in get_result(id).escalation.execution_path


def test_the_loser_of_two_attempts_says_why_and_leaves_the_run_alone(workers, ledger):
    loser = workers.start("plain", id := workers.create())
    workers.await_held_write()
    winner = workers.retry("plain", id)
    eventually(lambda: status(id)[0].attempts == 2)
    workers.release()
    succeeded(winner)
    assert loser.wait(120) != 0 and "another attempt took over" in loser.err()
    assert (workers.state(id), ledger.names(), status(id)[0].attempts) == ("Completed", ALL, 2)


def test_nothing_is_lost_while_the_api_is_down_for_20_seconds(ledger, tmp_path):
    with PrefectServer(tmp_path / "server") as server:
        workers = Workers(server, ledger, tmp_path)
        try:
            process = workers.start("plain", id := workers.create())
            workers.await_held_write()
            server.stop()
            workers.release()
            time.sleep(20)
            assert ledger.names() == UP_TO_HELD
            server.start()
            succeeded(process)
            assert (workers.state(id), ledger.names()) == ("Completed", ALL)
        finally:
            workers.stop()
