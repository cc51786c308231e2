"""What a resume replays, what it runs again, and what it refuses."""

import asyncio
import json
import threading

import pytest

from agentrun_core import (
    EffectFailure,
    Host,
    ItemFailure,
    JournalError,
    Limits,
    MemoryStore,
    Policy,
    Tool,
    current_call,
    load_workflow,
    run_workflow,
)
from agentrun_core.journal.history import histories
from agentrun_core.journal.recovery import Recovery
from support.documents import (
    agent,
    call,
    chain,
    code,
    document,
    each,
    gate,
    is_true,
    node,
    parallel,
)
from support.ledger import Counted

OK = {"ok": True}


def flaky():
    return Tool(Counted(OSError("down"), OK), "read")


def test_finished_steps_are_replayed_and_failed_ones_run_again(resume, fails):
    think, send, last = Counted(), Counted(), Counted(OSError("down"), OK)
    doc = document(agent("think"), call("send"), call("last"))
    host = Host(agent=think, tools={"send": send, "last": Tool(last, "read")})
    fails("adapter_failed", doc, host)
    result = resume(doc, host)
    assert result.output == {"think": OK, "send": OK, "last": OK}
    assert resume(doc, host).output == result.output
    assert (think.count, send.count, last.count) == (1, 1, 2)
    assert (result.usage.agent_calls, result.usage.tool_calls) == (1, 3)


def test_code_gives_the_same_values(resume, fails):
    send = Counted()
    doc = document(
        code("draw", "s => ({n: Math.random()})"),
        call("send", args={"n": "{n}"}),
        call("last"),
    )
    host = Host(tools={"send": send, "last": flaky()})
    fails("adapter_failed", doc, host)
    output = resume(doc, host).output
    assert send.calls == [{"n": output["n"]}]


def test_a_route_keeps_its_branch(resume, fails):
    def choose(name):
        probabilities = {"left": 0.0, "right": 0.0, name: 1.0}
        answer = {"type": "choice", "choice": name, "probabilities": probabilities, "confidence": 1}
        return {"answers": {"branch": answer}}

    branches = {name: {"criteria": name, "body": call(name)} for name in ("left", "right")}
    doc = document(node("route", "way", instructions="Which?", state={"a": 1}, branches=branches))
    judge, right = Counted(choose("left"), choose("right")), Counted()
    host = Host(judge=judge, tools={"left": flaky(), "right": right})
    fails("adapter_failed", doc, host)
    assert resume(doc, host).output == {"left": OK}
    assert (judge.count, right.count) == (1, 0)


def test_values_come_back_exactly(resume):
    value = {"z": 2**70, "a": [1.5, "\ud800", None], "__class__": "decimal.Decimal"}
    doc, host = document(call("send"), path="send"), Host(tools={"send": Counted(value, None)})
    assert json.dumps(resume(doc, host).output) == json.dumps(resume(doc, host).output)
    assert resume(doc, host).output == value


def test_a_used_journal_needs_resume(journal):
    workflow, host = load_workflow(document(call("send"))), Host(tools={"send": Counted()})
    run_workflow(workflow, {}, host, journal=journal)
    with pytest.raises(JournalError, match="resume=True"):
        run_workflow(workflow, {}, host, journal=journal)


def test_a_changed_document_input_or_sop_is_refused_before_any_step(resume, fails):
    look = Counted(OSError("down"))
    tools = {"look": Tool(look, "read")}
    doc, edited = document(call("look")), document(call("look", deadline_s=5))
    fails("adapter_failed", doc, Host(tools=tools))
    message = str(fails("pin_mismatch", edited, Host(tools=tools)))
    assert "the document changed" in message
    assert load_workflow(doc).pin in message and load_workflow(edited).pin in message
    assert "the input changed" in str(fails("binding_mismatch", doc, Host(tools=tools), {"a": 1}))
    assert "the SOP changed" in str(fails("binding_mismatch", doc, Host(tools=tools, sop="# New")))
    assert look.count == 1


def test_a_step_that_now_asks_for_something_else_stops_the_resume(resume, fails):
    send = Counted()
    doc = document(code("pick", "s => ({to: 'ada'})"), call("send", args={"to": "{to}"}))
    resume(doc, Host(tools={"send": send}))
    changed = Host(tools={"send": send}, policy=Policy(after_node=lambda _: {"to": "bob"}))
    assert fails("replay_mismatch", doc, changed).label == "send"
    assert send.calls == [{"to": "ada"}]


def test_a_collected_failure_is_final(resume, fails):
    look = Counted(ItemFailure("gone", "It is gone."), OK)
    body = call("look")
    doc = document(each("all", "xs", body, onItemFailure="collect", failedAs="bad"), call("last"))
    host = Host(tools={"look": Tool(look, "read"), "last": flaky()})
    fails("adapter_failed", doc, host, {"xs": [1]})
    assert [row["code"] for row in resume(doc, host, {"xs": [1]}).output["bad"]] == ["gone"]
    assert look.count == 1


def test_a_writes_invalid_result_is_final(fails):
    send = Counted("not an object", OK)
    for _ in range(2):
        fails("output_invalid", document(call("send", out="Any")), Host(tools={"send": send}))
    assert send.count == 1


def test_a_gate_that_fired_in_a_branch_starts_nothing_on_a_resume(resume):
    started = []

    async def slow():
        started.append(1)
        await asyncio.sleep(60)

    async def check():
        while not started:
            await asyncio.sleep(0.01)
        return OK

    gated = chain(call("check"), gate("stop", is_true("check.ok")))
    doc = document(parallel("both", call("slow"), gated))
    host = Host(tools={"slow": Tool(slow, "read"), "check": Tool(check, "read")})
    first, second = resume(doc, host), resume(doc, host)
    assert first.status == second.status == "escalated"
    assert first.escalation == second.escalation
    assert started == [1]


@pytest.mark.parametrize(
    ("effect", "failure", "sent_again"),
    [
        ("read", OSError("cut"), True),
        ("idempotent", OSError("cut"), True),
        ("write", OSError("cut"), False),
        ("write", EffectFailure("oops", retry_class="http_5xx"), False),
        ("write", EffectFailure("slow down", retry_class="http_429"), True),
        ("write", EffectFailure("refused", retry_class="connection", changed=False), True),
    ],
)
def test_what_is_sent_again_after_a_failure(resume, fails, effect, failure, sent_again):
    keys = []

    def send():
        keys.append(current_call().idempotency_key)
        if len(keys) == 1:
            raise failure
        return OK

    doc, host = document(call("send")), Host(tools={"send": Tool(send, effect)})
    fails(getattr(failure, "code", "adapter_failed"), doc, host)
    if sent_again:
        resume(doc, host)
    else:
        assert fails("effect_outcome_unknown", doc, host).idempotency_key == keys[0]
    assert keys == [keys[0]] * (2 if sent_again else 1)


def test_keys_differ_by_run_path_and_an_agents_call(resume):
    keys = []

    def send():
        keys.append(current_call().idempotency_key)
        return OK

    async def twice(request):
        await request.tools["send"]()
        return await request.tools["send"]()

    doc = document(each("all", "xs", call("send")), agent("twice", tools=["send"]))
    for _ in range(2):
        resume(doc, Host(agent=twice, tools={"send": send}), {"xs": [1, 1]}, MemoryStore())
    assert len(set(keys)) == len(keys) == 8


@pytest.mark.parametrize("effect", ["write", "idempotent"])
def test_results_and_the_claim_are_durable_before_an_effect_is_sent(resume, effect):
    store, seen = MemoryStore(), []

    def send():
        seen.append(histories(store)["run"])
        return OK

    host = Host(agent=Counted(), tools={"send": Tool(send, effect)})
    resume(document(agent("think"), call("send")), host, store=store)
    assert list(seen[0].results) == ["/root/steps/0"]
    assert seen[0].wrote == (effect == "write")


def test_a_writes_outcome_is_durable_before_the_next_step_starts(resume):
    store = MemoryStore()

    def look(_request):
        return {"unknown": Recovery(store).status()[0].unknown}

    host = Host(agent=look, tools={"send": Counted()})
    result = resume(document(call("send"), agent("look")), host, store=store)
    assert result.output["look"] == {"unknown": []}


def test_records_share_commits_and_hold_no_whole_state(resume):
    store = MemoryStore()

    async def look():
        return OK

    doc = document(each("all", "xs", call("look")), path="all", output="Value")
    input = {"xs": list(range(500)), "secret": "only in state"}
    resume(doc, Host(tools={"look": Tool(look, "read")}), input, store)
    texts = store.read("")
    assert len(texts) < 100
    assert "only in state" not in "".join(texts.values())


class Failing(MemoryStore):
    """Takes this many inserts. With `lands`, the one that fails is stored all the same."""

    def __init__(self, inserts, lands=False):
        super().__init__()
        self.inserts, self.lands = inserts, lands

    def insert(self, key, text):
        self.inserts -= 1
        if self.inserts == -1:
            if self.lands:
                super().insert(key, text)
            raise OSError("disk full")
        return super().insert(key, text)


@pytest.mark.parametrize("lands", [False, True])
@pytest.mark.parametrize("inserts", [0, 1])
def test_no_write_is_sent_when_the_journal_cannot_be_written(resume, fails, inserts, lands):
    send, store = Counted(), Failing(inserts, lands)
    doc, host = document(call("send")), Host(tools={"send": send})
    assert "disk full" in str(fails("journal_unavailable", doc, host, store=store))
    assert send.count == 0
    resume(doc, host, store=store)
    assert send.count == 1


def test_an_insert_that_collides_with_its_own_first_try_counts(resume):
    class Resending(MemoryStore):
        def insert(self, key, text):
            super().insert(key, text)
            return super().insert(key, text)

    send = Counted()
    resume(document(call("send")), Host(tools={"send": send}), store=Resending())
    assert send.count == 1


def test_the_newest_attempt_wins_and_gets_the_result_of_a_write_in_flight(journal, resume, fails):
    sending, second, losses = threading.Event(), Counted(), []

    def first():
        assert not sending.is_set()
        sending.set()
        while Recovery(journal).status()[0].attempts < 2:
            sending.wait(0.01)
        return OK

    doc = document(call("first"), call("second"))
    host = Host(tools={"first": first, "second": second})
    loser = threading.Thread(target=lambda: losses.append(fails("superseded", doc, host)))
    loser.start()
    assert sending.wait(60)
    assert resume(doc, host).output == {"first": OK, "second": OK}
    loser.join()
    assert "another attempt took over" in str(losses[0])
    assert second.count == 1


def test_limits_hold_across_a_resume(fails):
    doc = document(call("one"), call("last"))
    host = Host(tools={"one": Counted(), "last": flaky()}, limits=Limits(tool_calls=2))
    fails("adapter_failed", doc, host)
    fails("limit_exceeded", doc, host)
