"""One run of the main promises. CI repeats it on the oldest supported Prefect."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from agentrun_core import Host, Tool, load_workflow
from agentrun_prefect import get_result, to_flow
from support.documents import call, child, code, document, each, report
from support.processes import free_port
from support.server import PrefectServer


def smoke(api):
    sent, failures = [], [ConnectionError("once")]

    def flaky():
        if failures:
            raise failures.pop()

    host = Host(
        agent=lambda request: {
            "report_markdown": "All of the words were sent, and each just once."
        },
        tools={"send": lambda word: sent.append(word), "flaky": Tool(flaky, "read")},
    )
    sending = child("one", call("send", args={"word": "{word}"}), input={"word": "{item}"})
    source = document(
        each("all", "words", sending),
        code("count", "s => ({count: s.all.length})"),
        call("flaky"),
        report(),
        output="Value",
        path="count",
    )
    result = to_flow(load_workflow(source), host, retries=1)({"words": ["a", "b", "é"]})

    assert result.output == get_result(result.flow_run_id).output == 3
    assert sorted(sent) == ["a", "b", "é"]
    states = sorted(run["state_type"] for run in api.task_runs(result.flow_run_id, 9))
    assert states == ["COMPLETED"] * 8 + ["FAILED"]
    texts = [a["data"] for a in api.artifacts(result.flow_run_id) if a["type"] == "markdown"]
    assert sorted("All of the words" in text for text in texts) == [False, True]


def test_on_sqlite(api):
    smoke(api)


@contextmanager
def postgres():
    """A scratch cluster on loopback. PostgreSQL refuses to run as root."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    control = installed[-1] if installed else shutil.which("pg_ctl")
    assert control, "this test needs PostgreSQL's pg_ctl"
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def pg_ctl(*args):
            subprocess.run([control, "-D", "data", *args], user=user, cwd=folder, check=True)

        pg_ctl("init", "-o", "--auth=trust --username=prefect --encoding=UTF8")
        pg_ctl("start", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}")
        try:
            yield f"postgresql+asyncpg://prefect@127.0.0.1:{port}/postgres"
        finally:
            pg_ctl("stop", "-m", "immediate")


@pytest.mark.optin
def test_on_postgresql(tmp_path):
    with (
        postgres() as url,
        PrefectServer(tmp_path, {"PREFECT_SERVER_DATABASE_CONNECTION_URL": url}) as server,
        server.in_use(),
    ):
        smoke(server)
