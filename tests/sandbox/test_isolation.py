"""Caps, what is kept between calls, and the processes that the sandbox leaves behind."""

import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentrun_core import (
    Host,
    Limits,
    WorkflowCodeError,
    arun_workflow,
    load_workflow,
    run_workflow,
)
from agentrun_core.sandbox.code import AT_ONCE
from agentrun_core.sandbox.processes import POOL, SandboxProcess
from support.documents import code, document, each
from support.effects import living
from support.processes import eventually

SPIN = "s => { for (;;); }"


@pytest.fixture
def started(monkeypatch):
    """The ids of the sandbox processes that the test starts, beginning with none idle."""
    POOL.close()
    ids, start = [], SandboxProcess.__init__

    def spy(process):
        start(process)
        ids.append(process._process.pid)

    monkeypatch.setattr(SandboxProcess, "__init__", spy)
    return ids


def doubling(concurrency):
    body = code("double", "s => s.item * 2", as_="n")
    steps = each("doubled", "items", body, maxConcurrency=concurrency)
    return load_workflow(document(steps, output="Value", path="doubled"))


@pytest.mark.parametrize(
    "source",
    [
        SPIN,
        "s => { for (;;) try { for (;;); } catch {} }",
        "s => /^(a+)+$/.test('a'.repeat(60) + 'b')",
        "s => 'a'.repeat(2e6).indexOf('a'.repeat(1e6) + 'b')",
        "s => ({x: {toJSON() { for (;;); }}})",
    ],
)
def test_code_that_runs_on_is_stopped_and_the_next_run_works(js, source):
    with pytest.raises(WorkflowCodeError, match=r"0.1 s of processor time.*Limits\(code_seconds="):
        js(source, code_seconds=0.1)
    assert js("s => 1") == 1


@pytest.mark.parametrize(
    "source",
    [
        "s => { for (const all = []; ; ) all.push({a: [1]}) }",
        "s => { for (const all = []; ; ) all.push(new Uint8Array(1e6)) }",
        "s => { for (let text = 'x'; ; ) text += text }",
        "s => { for (let link = null; ; ) link = {link} }",
        "s => new Array(1e9).fill(0)",
    ],
)
def test_code_that_allocates_on_is_stopped_and_the_next_run_works(js, source):
    with pytest.raises(WorkflowCodeError, match=r"16 MB of memory.*Limits\(code_megabytes="):
        js(source, code_megabytes=16)
    assert js("s => 'x'.repeat(3e7).length") == 3e7


def test_recursion_goes_about_as_deep_as_in_node_and_then_throws(js):
    assert js("s => { const f = n => n && 1 + f(n - 1); return f(10000) }") == 10000
    with pytest.raises(WorkflowCodeError, match="Maximum call stack size"):
        js("s => { const f = () => f(); f() }")


def test_very_high_caps_are_usable(js):
    assert js("s => 1", code_seconds=1e300, code_megabytes=10**15) == 1


def test_nothing_is_carried_between_calls(js):
    js("""s => {
        Object.prototype.left = 1; (0, eval)("this").left = 1; console.log = 1;
        Array.prototype.map = Array.prototype.push = Array.prototype[Symbol.iterator] = null;
        JSON.stringify = Object.keys = String.prototype.localeCompare = null;
        return 0;
    }""")
    looks = "s => [typeof left, typeof [].map, typeof console.log, 'a'.localeCompare('B')]"
    assert js(looks) == ["undefined", "function", "function", -1]
    counter = "(n => s => ++n)(0)"
    assert [js(counter), js(counter)] == [1, 1]


def test_there_is_no_way_to_files_network_or_environment(js):
    names = ["require", "process", "fetch", "std", "os", "ask", "print", "scriptArgs"]
    source = "s => s.names.filter(name => name in (0, eval)('this'))"
    assert js(source, {"names": [*names, "Math"]}) == ["Math"]


def test_a_wide_map_uses_few_processes(started):
    items = list(range(200))
    assert run_workflow(doubling(200), {"items": items}).output == [n * 2 for n in items]
    assert len(started) <= AT_ONCE


def test_many_threads_and_loops_share_the_sandbox():
    workflow = doubling(2)
    with ThreadPoolExecutor(6) as threads:
        runs = threads.map(lambda n: run_workflow(workflow, {"items": [n] * 10}).output, range(24))
        assert list(runs) == [[n * 2] * 10 for n in range(24)]


def test_a_busy_loop_holds_up_no_other_and_a_cancel_ends_its_processes(js, started):
    workflow = load_workflow(document(each("all", "items", code("spin", SPIN), maxConcurrency=99)))
    POOL.close()
    started.clear()

    async def main():
        host = Host(limits=Limits(code_seconds=600))
        run = asyncio.create_task(arun_workflow(workflow, {"items": [0] * 99}, host))
        while len(started) < AT_ONCE:
            await asyncio.sleep(0.01)
        spinning = started.copy()
        assert js("s => 1") == 1  # blocks this loop, which has every one of its turns out
        run.cancel()
        await asyncio.wait([run])
        return spinning

    assert not any(living(pid=pid) for pid in asyncio.run(main()))


def test_an_idle_process_that_was_killed_is_replaced(js, started):
    js("s => 1")
    os.kill(started[0], signal.SIGKILL)
    os.waitid(os.P_PID, started[0], os.WEXITED | os.WNOWAIT)
    assert js("s => 2") == 2


PROGRAM = """
import asyncio, os, sys
from agentrun_core.sandbox.code import Sandbox, Transform

def run(source):
    return asyncio.run(Sandbox(1, 64).run(Transform(source, "r", False), {}, ""))[0]["r"]

assert run("s => 1") == 1
if (child := os.fork()) == 0:
    sys.exit(run("s => 7"))
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
print(run("s => 2"), flush=True)
run(input())
"""


@pytest.mark.parametrize("ending", ["exit", "killed while idle", "killed while busy"])
def test_a_fork_has_its_own_processes_and_none_outlives_its_parent(ending):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], text=True, **pipes) as parent:
        assert parent.stdout.readline() == "2\n"
        (worker,) = living(ppid=parent.pid)
        if ending != "killed while idle":
            print("s => 3" if ending == "exit" else SPIN, file=parent.stdin, flush=True)
        if ending != "exit":
            with pytest.raises(subprocess.TimeoutExpired):
                parent.wait(0.2)
            parent.kill()
    eventually(lambda: not living(pid=worker))
