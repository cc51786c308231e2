import asyncio
import gc
import os
import subprocess
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentrun_core import Host, Tool, arun_workflow, load_workflow, run_workflow
from agentrun_core.sandbox.processes import POOL
from support.documents import agent, call, code, document, each
from support.processes import eventually

WORKFLOW = load_workflow(
    document(
        each("both", "items", call("add", args={"a": "{n}", "b": "{item}"})),
        code("total", "s => s.both[0] + s.both[1]", as_="total"),
        agent("say", state={"total": "{total}"}),
        path="say",
    )
)
HOST = Host(agent=lambda request: request.state, tools={"add": Tool(lambda a, b: a + b, "read")})


def given(n):
    return {"n": n, "items": [0, 1]}


def test_two_hundred_concurrent_runs_do_not_interfere():
    async def in_one_loop():
        return await asyncio.gather(*(arun_workflow(WORKFLOW, given(n), HOST) for n in range(200)))

    with ThreadPoolExecutor(50) as threads:
        in_threads = list(threads.map(lambda n: run_workflow(WORKFLOW, given(n), HOST), range(200)))
    for results in (asyncio.run(in_one_loop()), in_threads):
        assert [result.output for result in results] == [{"total": 2 * n + 1} for n in range(200)]


def sandbox_processes():
    listing = subprocess.run(
        ["ps", "-A", "-ww", "-o", "ppid=,args="], capture_output=True, text=True
    ).stdout
    return sum(
        line.split()[0] == str(os.getpid()) and "worker.py" in line for line in listing.splitlines()
    )


@pytest.mark.slow
def test_ten_thousand_runs_in_a_row_leak_nothing():
    def run_many(count):
        for n in range(count):
            run_workflow(WORKFLOW, given(n), HOST)
        gc.collect()
        return tracemalloc.get_traced_memory()[0], len(os.listdir("/dev/fd"))  # noqa: PTH208

    POOL.close()
    threads = threading.active_count()
    tracemalloc.start()
    memory, files = run_many(200)
    memory_after, files_after = run_many(10_000)
    tracemalloc.stop()

    assert memory_after - memory < 500_000
    assert files_after <= files
    assert sandbox_processes() == 1
    eventually(lambda: threading.active_count() <= threads)
