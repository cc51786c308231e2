import json
import textwrap
import uuid

import pytest

from support.workers import new_pool, worker

HOSTS = """
import os, time
from pathlib import Path

from prefect import task

from agentrun_core import Host, Tool

HERE = Path(__file__).parent


def send(what):
    with (HERE / "sent.txt").open("a") as sent:
        print(what, file=sent)
    return what


def wait():
    (HERE / "waiting").touch()
    while (HERE / "hold").exists():
        time.sleep(0.1)


def flaky():
    if not (HERE / "failed").exists():
        (HERE / "failed").touch()
        raise ConnectionError("once")


@task
def send_slowly(what):
    wait()
    return send(what)


reads = {"wait": wait, "flaky": flaky, "pid": os.getpid}
writes = {"send": send, "send_slowly": send_slowly}
host = Host(tools={name: Tool(fn, "read") for name, fn in reads.items()} | writes)
"""


class Project:
    """A user's folder, with a host whose one write appends to a file."""

    def __init__(self, folder):
        self.folder = folder
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        folder.mkdir()
        self.write("hosts.py", HOSTS)

    def write(self, name, text):
        (self.folder / name).write_text(textwrap.dedent(text))

    def save(self, document):
        document = {**document, "name": self.name}
        self.write("workflow.json", json.dumps(document))
        return document

    def sent(self):
        return (self.folder / "sent.txt").read_text().split()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my project")


@pytest.fixture(scope="module")
def pool(prefect_server, tmp_path_factory):
    """A work pool with a process worker that is polling it."""
    name = new_pool(prefect_server)
    with worker(prefect_server, name, tmp_path_factory.mktemp("worker")):
        yield name
