"""Deadlines, retries and polls."""

import asyncio
import threading
import time

import pytest

from agentrun_core import EffectFailure, Host, Tool, WorkflowError, load_workflow
from agentrun_core.journal.recovery import Recovery
from support.documents import call, document, each, is_true, node, parallel
from support.ledger import Counted

OK = {"ok": True}
RETRY = {"attempts": 3, "backoff_s": 0.01}


def poll(**fields):
    return {"until": is_true("ok"), "interval_s": 0.1, "deadline_s": 60, **fields}


@pytest.mark.parametrize(
    ("effect", "code"), [("read", "effect_timeout"), ("write", "effect_outcome_unknown")]
)
def test_a_blocking_tool_ends_at_its_deadline_inside_a_map(run, effect, code):
    release, returned = threading.Event(), []
    host = Host(tools={"block": Tool(lambda: returned.append(release.wait(120)), effect)})
    workflow = load_workflow(document(each("all", "xs", call("block", deadline_s=0.3))))
    try:
        with pytest.raises(WorkflowError) as caught:
            run(workflow, {"xs": [1, 2]}, host)
        assert (caught.value.code, returned) == (code, [])
    finally:
        release.set()


def test_an_answer_after_the_deadline_is_not_used_or_retried(fails):
    async def stubborn():
        time.sleep(0.1)
        return OK

    doc = document(call("late", deadline_s=0.05, retry=RETRY))
    error = fails("effect_deadline_exceeded", doc, Host(tools={"late": stubborn}))
    assert error.late_result == OK and "agentrun reconcile" in str(error)


@pytest.mark.parametrize(
    ("effect", "failure", "retry", "calls"),
    [
        ("read", EffectFailure("", retry_class="http_5xx"), RETRY, 3),
        ("idempotent", EffectFailure("", retry_class="timeout"), RETRY, 3),
        ("read", EffectFailure("", retry_class="http_5xx"), {**RETRY, "on": ["timeout"]}, 1),
        ("read", OSError("untyped"), RETRY, 1),
        ("write", EffectFailure("", retry_class="http_5xx"), RETRY, 1),
        ("write", EffectFailure("", retry_class="exit"), RETRY, 1),
        ("write", EffectFailure("", retry_class="connection"), RETRY, 1),
        ("write", EffectFailure("", retry_class="connection", changed=False), RETRY, 3),
        ("write", EffectFailure("", retry_class="http_429"), RETRY, 3),
    ],
)
def test_what_a_documents_retry_sends_again(resume, effect, failure, retry, calls):
    tool = Counted(failure)
    with pytest.raises(WorkflowError):
        resume(document(call("send", retry=retry)), Host(tools={"send": Tool(tool, effect)}))
    assert tool.count == calls


def test_a_shell_exit_is_retried_and_a_shell_call_is_a_write(resume, fails):
    shell = Counted(EffectFailure("exit 1", retry_class="exit"))
    step = node("call", "sh", via="shell", command="false", as_="sh", deadline_s=30, retry=RETRY)
    fails("effect_exit", document(step), Host(shell=shell))
    fails("effect_outcome_unknown", document(step), Host(shell=shell))
    assert shell.count == 3


def test_a_poll_ends_by_until_fail_when_or_its_deadline(resume, fails, tmp_path):
    def polled(*answers, **fields):
        doc = document(call("check", deadline_s=0.25, poll=poll(**fields)))

        async def check():
            return script()

        script = Counted(*answers)
        return doc, Host(tools={"check": Tool(check, "read")})

    assert resume(*polled({"ok": False}, OK), store=tmp_path / "a").output == {"check": OK}
    both = polled({"ok": True, "bad": True}, fail_when=is_true("bad"))
    fails("effect_failed", *both, store=tmp_path / "b")
    fails("effect_timeout", *polled({"ok": False}, deadline_s=0.25), store=tmp_path / "c")


def test_a_poll_keeps_its_first_deadline(fails, monkeypatch):
    check = Counted(OSError("down"), OK)
    doc, host = document(call("check", poll=poll())), Host(tools={"check": Tool(check, "read")})
    fails("adapter_failed", doc, host)
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 61)
    fails("effect_timeout", doc, host)
    assert check.count == 1


def test_a_polled_write_goes_on_from_its_last_check(journal, resume, fails):
    check = Counted({"ok": False}, OSError("cut"), OK)
    doc, host = document(call("check", poll=poll())), Host(tools={"check": check})
    fails("adapter_failed", doc, host)
    fails("effect_outcome_unknown", doc, host)
    Recovery(journal).reconcile("/root/steps/0", happened=True, result={"ok": False})
    assert resume(doc, host).output == {"check": OK}
    assert check.count == 3


def test_a_siblings_failure_lets_a_sent_write_finish_and_be_recorded(resume, fails):
    sent, failure = [], Counted(OSError("down"), OK)

    async def send():
        sent.append(1)
        while not failure.count:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)
        return OK

    async def look():
        while not sent:
            await asyncio.sleep(0.01)
        return failure()

    doc = document(parallel("both", call("send"), call("look")))
    host = Host(tools={"send": send, "look": Tool(look, "read")})
    fails("adapter_failed", doc, host)
    assert resume(doc, host).output == {"send": OK, "look": OK}
    assert sent == [1]
