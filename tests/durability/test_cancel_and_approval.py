"""Stopping at a step boundary: for a cancel, for time, and for a person."""

import asyncio
import os
import signal
import sys

import pytest

from agentrun_adapters.shell import Shell
from agentrun_core import Approval, Host, Limits, Tool, arun_workflow, load_workflow
from agentrun_core.journal.recovery import Recovery
from support.documents import (
    agent,
    call,
    chain,
    child,
    document,
    each,
    gate,
    is_true,
    node,
    parallel,
)
from support.ledger import Counted
from support.processes import eventually

OK = {"ok": True}


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


def cancel_when(condition, doc, host, journal, input=None):
    async def main():
        run = arun_workflow(load_workflow(doc), input or {}, host, journal=journal)
        task = asyncio.create_task(run)
        await until(condition)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())


def slow_write(seconds):
    sent = []

    async def send():
        sent.append(1)
        await asyncio.sleep(seconds)
        return OK

    return send, sent


def test_a_cancel_records_sent_writes_and_starts_nothing(journal, resume):
    (send, sent), after = slow_write(0.2), Counted()
    doc = document(each("all", "xs", child("one", call("send"), call("after")), maxConcurrency=1))
    host, input = Host(tools={"send": send, "after": Tool(after, "read")}), {"xs": [1, 2]}
    cancel_when(lambda: sent, doc, host, journal, input)
    (status,) = Recovery(journal).status()
    assert (status.state, status.unknown, len(sent), after.count) == ("stopped", [], 1, 0)
    resume(doc, host, input)
    assert (len(sent), after.count) == (2, 2)


def test_a_cancel_gives_up_on_a_write_that_hangs(journal, fails):
    send, sent = slow_write(600)
    doc = document(call("send", deadline_s=600))
    host = Host(tools={"send": send}, limits=Limits(cancel_seconds=0.05))
    cancel_when(lambda: sent, doc, host, journal)
    fails("effect_outcome_unknown", doc, host)
    assert sent == [1]


def test_a_cancel_leaves_none_of_a_shell_calls_processes(journal, tmp_path):
    os.mkfifo(tmp_path / "pipe")  # it reads as ended once no process holds it open
    command = "(touch started; sleep 600) > pipe & wait"
    doc = document(node("call", "sh", via="shell", command=command, as_="sh", deadline_s=600))
    host = Host(shell=Shell(), workspace=tmp_path, limits=Limits(cancel_seconds=0.05))
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as pipe:
        cancel_when((tmp_path / "started").exists, doc, host, journal)
        eventually(lambda: pipe.read(1) == b"")


def test_sigterm_reaches_its_handler_only_after_the_sent_write_is_recorded(journal, resume):
    async def send():
        signal.raise_signal(signal.SIGTERM)
        await asyncio.sleep(0.05)
        return OK

    after = Counted()
    doc, host = document(call("send"), call("after")), Host(tools={"send": send, "after": after})
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        with pytest.raises(SystemExit):
            resume(doc, host)
    finally:
        signal.signal(signal.SIGTERM, previous)
    (status,) = Recovery(journal).status()
    assert (status.state, len(status.finished), after.count) == ("stopped", 1, 0)


def test_the_time_limit_stops_a_step_that_hangs(fails):
    host = Host(tools={"look": Tool(slow_write(600)[0], "read")}, limits=Limits(seconds=0.1))
    fails("limit_exceeded", document(call("look", deadline_s=600)), host)


GATED = document(call("before"), gate("review", is_true("before.ok")), call("after"))


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (True, "complete"),
        (Approval(True, "fine"), "complete"),
        (False, "escalated"),
        ("no", "escalated"),
    ],
)
def test_nobody_is_asked_twice(resume, answer, status):
    before, after, person = Counted(), Counted(), Counted(answer)
    host = Host(tools={"before": before, "after": after}, approve=person)
    assert [resume(GATED, host).status for _ in range(2)] == [status, status]
    assert (before.count, person.count, after.count) == (1, 1, status == "complete")


def test_each_gate_deep_in_a_map_reaches_the_approver_and_no_write_repeats(run):
    send, person = Counted(), Counted(True)
    steps = (call("send"), gate("review", is_true("send.ok")))
    workflow = load_workflow(document(each("all", "xs", child("one", *steps))))
    result = run(workflow, {"xs": [1, 2, 3]}, Host(tools={"send": send}, approve=person))
    assert (result.status, send.count) == ("complete", 3)
    assert len({escalation.execution_path for escalation in person.calls}) == person.count == 3


def test_a_gate_lets_an_agent_that_is_writing_finish_before_anyone_is_asked(resume):
    send, checked, asked_after = Counted(), [], []

    async def act(request):
        await request.tools["send"]()
        await until(lambda: checked)
        await asyncio.sleep(0.1)
        return await request.tools["send"]()

    async def check():
        await until(lambda: send.count)
        checked.append(1)
        return OK

    def person(_escalation):
        asked_after.append(send.count)
        return True

    gated = chain(call("check"), gate("review", is_true("check.ok")))
    doc = document(parallel("both", agent("act", tools=["send"]), gated))
    host = Host(agent=act, tools={"send": send, "check": Tool(check, "read")}, approve=person)
    assert resume(doc, host).status == "complete"
    assert (asked_after, send.count) == ([2], 2)


def test_a_run_that_is_cancelled_as_a_gate_fires_asks_nobody(journal):
    (send, sent), checked, person = slow_write(0.5), [], Counted(True)

    async def check():
        await until(lambda: sent)
        asyncio.get_running_loop().call_later(0.05, checked.append, 1)
        return OK

    gated = chain(call("check"), gate("review", is_true("check.ok")))
    doc = document(parallel("both", call("send"), gated))
    host = Host(tools={"send": send, "check": Tool(check, "read")}, approve=person)
    cancel_when(lambda: checked, doc, host, journal)
    assert person.count == 0
