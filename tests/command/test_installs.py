"""The demo, as a newcomer gets it."""

import json
import subprocess
import sys
import sysconfig
import venv

import pytest

from support.processes import agentrun
from support.server import PrefectServer
from support.shared import REPOSITORY

pytestmark = pytest.mark.slow


def test_the_temporary_server_keeps_every_task_run(tmp_path):
    done = agentrun("demo", "--json", env={"PREFECT_HOME": str(tmp_path)}, timeout=500)
    assert done.returncode == 0, done.stderr
    assert "temporary server" in done.stderr

    flow_run_id = json.loads(done.stdout)["flow_run_id"]
    with PrefectServer(tmp_path) as server:
        assert [run["state_type"] for run in server.task_runs(flow_run_id)] == ["COMPLETED"] * 14
        assert "Finished in state Completed" in server.logs(flow_run_id)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_from_another_folder(api, tmp_path, source):
    requirement = f"git+{REPOSITORY.as_uri()}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "-o", tmp_path, REPOSITORY], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "venv", with_pip=True)
    scripts = tmp_path / "venv/bin"
    subprocess.run([scripts / "pip", "install", "--quiet", "--no-deps", requirement], check=True)
    # The dependencies are borrowed. This does not bring along an editable install of the project.
    (packages,) = tmp_path.glob("venv/lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    done = subprocess.run(
        [scripts / "agentrun", "demo", "--json"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["status"] == "complete"
    assert str(packages) in done.stderr
