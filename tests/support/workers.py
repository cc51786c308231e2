"""Work pools, process workers and served flows, started and stopped by the test."""

import os
import signal
import subprocess
import uuid
from contextlib import contextmanager, suppress

from support.processes import BIN, eventually
from support.server import FINAL_STATES


def new_pool(api, name=None):
    name = name or f"pool-{uuid.uuid4().hex[:8]}"
    prefect(api, "work-pool", "create", name, "--type", "process", "--overwrite")
    return name


def prefect(api, *args, cwd=None):
    done = subprocess.run(
        [BIN / "prefect", "--no-prompt", *args],
        env={**os.environ, **api.env},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def background(api, command, home, cwd=None, env=None):
    """A process with a Prefect home of its own. Leaving kills it, and all that it started."""
    home.mkdir(parents=True, exist_ok=True)
    polling = {"PREFECT_WORKER_QUERY_SECONDS": "1", "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    with (home / "output.log").open("w") as output:
        process = subprocess.Popen(
            command,
            env={**os.environ, **api.env, **polling, "PREFECT_HOME": str(home), **(env or {})},
            cwd=cwd or home,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        for pid in _family(process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        process.wait()
        print((home / "output.log").read_text()[-6000:])


def _family(pid):
    """Prefect starts flow runs in sessions of their own, so a process group would miss them."""
    listed = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True)
    pairs = [tuple(map(int, line.split())) for line in listed.stdout.splitlines()]
    family = [pid]
    for member in family:
        family += [child for child, parent in pairs if parent == member]
    return family


def worker(api, pool, home, env=None):
    return background(api, [BIN / "prefect", "worker", "start", "--pool", pool], home, env=env)


def deployment(api, name):
    return api.get(f"/deployments/name/{name}")


def trigger(api, name, **parameters):
    path = f"/deployments/{deployment(api, name)['id']}/create_flow_run"
    return api.post(path, parameters=parameters)["id"]


def final_state(api, flow_run_id):
    def ended():
        state = api.flow_run(flow_run_id)["state"]
        return state["type"] in FINAL_STATES and state

    return eventually(ended, timeout=400, interval=0.5)


def retry(api, flow_run_id):
    """What the UI's Retry button does."""
    state = {"type": "SCHEDULED", "name": "AwaitingRetry"}
    api.post(f"/flow_runs/{flow_run_id}/set_state", state=state, force=True)
