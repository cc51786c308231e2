"""Prefect's retries, in one process: whose journal a call continues."""

import asyncio
import base64
import itertools
import json
import shlex
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prefect import flow, settings, task
from prefect.client.orchestration import get_client
from prefect.exceptions import Abort
from prefect.flow_engine import run_flow
from prefect.runtime import flow_run

from agentrun_command.main import main
from agentrun_core import Host, JournalError, MemoryStore, Tool, WorkflowError, load_workflow
from agentrun_prefect import arun_in_flow, get_result, identity, run_in_flow, to_flow
from agentrun_prefect.approval import ask_in_ui
from agentrun_prefect.recovery import reconcile, status
from support.documents import agent, call, document, each, gate, is_true
from support.ledger import Counted
from support.processes import eventually

pytestmark = pytest.mark.usefixtures("api")

OK = {"ok": True}
SEND = load_workflow(document(call("send"), name="send"))


@pytest.fixture
def host():
    """Its write gives 0, then 1, and so on, so that a result shows whose it is."""
    return Host(tools={"send": Counted(*range(10))})


def sent(host, input=None, **options):
    return run_in_flow(SEND, input or {}, host, **options).output["send"]


def fail_once():
    return Counted(RuntimeError("the user's own code failed"), None)


def retry(api, the_flow, run_id):
    """What the UI's Retry does, followed by a worker."""
    state = {"type": "SCHEDULED", "name": "AwaitingRetry"}
    api.post(f"/flow_runs/{run_id}/set_state", state=state, force=True)
    return run_flow(the_flow, get_client(sync_client=True).read_flow_run(run_id))


def test_a_retry_repeats_no_finished_item_though_the_adapter_holds_a_lock():
    class Adapter:
        def __init__(self):
            self.lock, self.seen = threading.Lock(), []

        def __call__(self, request):
            with self.lock:
                self.seen.append(item := request.state["item"])
                if self.seen == [0, 1, 2]:
                    raise OSError("down")
                return {"item": item}

    doc = document(each("all", "xs", agent("think"), maxConcurrency=1))
    think = to_flow(load_workflow(doc), Host(agent=(adapter := Adapter())), retries=1)
    result = think({"xs": [0, 1, 2]})
    assert result.output["all"] == [{"item": 0}, {"item": 1}, {"item": 2}]
    assert adapter.seen == [0, 1, 2, 2]
    assert get_result(result.flow_run_id).output == result.output


def test_a_flow_of_its_own_refuses_an_edited_document(api, host):
    state = to_flow(SEND, host)({}, return_state=True)
    edited = load_workflow(document(call("send"), name="renamed"))
    with pytest.raises(JournalError, match=f"{SEND.pin}.*{edited.pin}"):
        retry(api, to_flow(edited, host), state.state_details.flow_run_id)
    assert host.tools["send"].count == 1


def test_a_parents_retry_resumes_in_a_new_subflow(host):
    inner, crash, ids = to_flow(SEND, host), fail_once(), []

    @flow(retries=1)
    def parent():
        results = [inner({}), inner({})]
        ids.extend(result.flow_run_id for result in results)
        crash()
        return [result.output["send"] for result in results]

    assert parent() == [0, 1]
    assert host.tools["send"].count == 2
    assert [get_result(id).output["send"] for id in ids] == [0, 1, 0, 1]


@pytest.mark.parametrize("retrying", ["subflow", "task", "outer task"])
def test_a_retry_within_one_attempt_of_the_home_resumes(host, retrying):
    crash = fail_once()
    inner = task(lambda: sent(host)) if retrying == "outer task" else lambda: sent(host)

    def twice():
        results = [inner(), inner()]
        crash()
        return results

    middle = (flow if retrying == "subflow" else task)(twice, retries=1)

    @flow
    def home():
        return [sent(host), *middle(), *middle()]

    assert home() == [0, 1, 2, 3, 4]


def test_identical_concurrent_calls_share_no_records(host):
    crash = fail_once()

    @flow(retries=1)
    async def together():
        results = await asyncio.gather(*(arun_in_flow(SEND, {}, host) for _ in range(3)))
        crash()
        return {result.run_id for result in results}, flow_run.id

    runs, id = asyncio.run(together())
    assert len(runs) == host.tools["send"].count == 3
    with pytest.raises(JournalError, match="several runs"):
        get_result(id)


def test_a_retry_waits_for_a_call_that_outlived_its_attempt():
    sent, crash = [], fail_once()

    async def send():
        sent.append(1)
        while crash.count < 2:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.5)
        return OK

    async def other_work():
        while not sent:
            await asyncio.sleep(0.01)
        crash()

    @flow(retries=1)
    async def gathering():
        calls = arun_in_flow(SEND, {}, Host(tools={"send": send})), other_work()
        return (await asyncio.gather(*calls))[0]

    assert (asyncio.run(gathering()).output, sent) == ({"send": OK}, [1])


def test_calls_are_matched_by_input_or_key_and_never_by_order(host):
    crash = fail_once()
    calls = {"a": {"input": {"n": 1}}, "b": {"input": {"n": 2}}, "c": {"key": "c"}}

    @flow(retries=1)
    def reordered():
        results = {name: sent(host, **calls[name]) for name in ("cba" if crash.count else "abc")}
        crash()
        return results, flow_run.id

    results, id = reordered()
    assert results == {"a": 0, "b": 1, "c": 2}
    assert get_result(id, "c").output == {"send": 2}


def test_a_key_refuses_another_input_and_a_second_user():
    async def main():
        async def send():
            with pytest.raises(JournalError, match="same key"):
                await arun_in_flow(SEND, {}, host, key="k")
            return OK

        host = Host(tools={"send": send})
        await arun_in_flow(SEND, {}, host, key="k")
        with pytest.raises(JournalError, match="the input changed"):
            await arun_in_flow(SEND, {"n": 1}, host, key="k")

    asyncio.run(flow(main)())


def test_an_input_that_changes_on_a_retry_may_not_write_until_settled(api, host, monkeypatch):
    monkeypatch.setattr(identity, "_MATCH_SECONDS", 0)
    crash, now, ids = fail_once(), itertools.count(), []

    @flow(retries=2)
    def nightly():
        ids.append(flow_run.id)
        result = sent(host, {"now": min(next(now), 1)})
        crash()
        return result

    with pytest.raises(JournalError) as caught:
        nightly()
    assert (caught.value.code, host.tools["send"].count) == ("identity_ambiguous", 1)
    assert all(run.log in str(caught.value) for run in status(ids[0]))
    assert main(shlex.split(str(caught.value).splitlines()[-1])[1:]) == 0
    assert retry(api, nightly, ids[0]) == 1


def test_a_new_run_may_write_once_the_earlier_one_is_matched(host):
    crash = fail_once()

    @flow(retries=1)
    def growing():
        first = sent(host, {"n": 1})
        crash()
        return [first, sent(host, {"n": 2})]

    assert growing() == [0, 1]


def test_flow_runs_that_share_a_store_share_no_records(host):
    store = MemoryStore()
    results = [to_flow(SEND, host, journal=store)({}) for _ in range(2)]
    assert [get_result(r.flow_run_id, store=store).output["send"] for r in results] == [0, 1]


def test_an_unknown_write_is_reconciled_by_flow_run_id(api, capsys):
    send = Counted(OSError("cut"))
    the_flow = to_flow(SEND, Host(tools={"send": send}), retries=1)
    state = the_flow({}, return_state=True)
    id = state.state_details.flow_run_id
    assert f"agentrun reconcile {id} /root/steps/0 --not-happened" in state.message
    capsys.readouterr()
    assert main(["status", str(id), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["runs"][0]["unknown"][0]["tool"] == "send"
    reconcile(id, "/root/steps/0", happened=True, result=7)
    assert (retry(api, the_flow, id).output["send"], send.count) == (7, 1)
    assert main(["status", "00000000-0000-0000-0000-000000000000"]) == 1
    assert "there is no flow run" in capsys.readouterr().err


def test_default_retries_and_persistence_repeat_no_write_and_pickle_no_state(tmp_path):
    defaults = {
        settings.PREFECT_TASKS_DEFAULT_RETRIES: 2,
        settings.PREFECT_RESULTS_PERSIST_BY_DEFAULT: True,
        settings.PREFECT_LOCAL_STORAGE_PATH: tmp_path,
    }
    secret = "only-in-" + "state"
    first, send = Counted({"text": secret}), Counted(OSError(secret))
    doc = document(call("first"), call("send", args={"text": "{first.text}"}))
    host = Host(tools={"first": first, "send": send})
    with settings.temporary_settings(defaults), pytest.raises(WorkflowError):
        flow(lambda: run_in_flow(load_workflow(doc), {}, host), name="defaults", retries=1)()
    assert (first.count, send.count) == (1, 1)
    pickles = [base64.b64decode(file.read_text()) for file in tmp_path.iterdir()]
    assert all(b"agentrun_core.errors" in data for data in pickles)
    assert pickles and not any(secret.encode() in data for data in pickles)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_flows_timeout_waits_for_a_sent_write_and_its_retry_resumes(is_async):
    def hold():
        time.sleep(max(0, started[-1] + seconds + 0.3 - time.monotonic()))
        return send()

    send, after, started, seconds = Counted(), Counted(), [], 3
    workflow = load_workflow(document(call("hold"), call("after")))
    host = Host(tools={"hold": hold, "after": after})

    def body():
        started.append(time.monotonic())
        assert after.count == 0
        return (arun_in_flow if is_async else run_in_flow)(workflow, {}, host)

    async def async_body():
        return await body()

    result = flow(async_body if is_async else body, timeout_seconds=seconds, retries=3)()
    result = asyncio.run(result) if is_async else result
    assert (result.status, send.count, after.count) == ("complete", 1, 1)
    assert len(started) > 1


def test_a_cancel_stops_a_flow_that_no_runner_watches(api):
    ids, after = [], Counted()

    async def wait():
        ids.append(flow_run.id)
        api.post(f"/flow_runs/{flow_run.id}/set_state", state={"type": "CANCELLING"})
        await asyncio.sleep(120)

    workflow = load_workflow(document(call("wait", deadline_s=200), call("after")))
    with pytest.raises(Abort, match="cancelled"):
        to_flow(workflow, Host(tools={"wait": Tool(wait, "read"), "after": after}), retries=1)({})
    assert (api.flow_run(ids[0])["state_type"], len(ids), after.count) == ("CANCELLED", 1, 0)


@pytest.mark.parametrize(("approved", "ending"), [(True, "complete"), (False, "escalated")])
def test_a_flow_that_cannot_be_suspended_is_paused_and_asks_once(api, approved, ending):
    ids, crash = [], fail_once()
    workflow = load_workflow(document(call("send"), gate("review", is_true("send.ok"))))
    host = Host(tools={"send": Counted()}, approve=ask_in_ui(poll_interval=1, timeout=100))

    @flow(retries=1)
    def asking():
        ids.append(flow_run.id)
        result = run_in_flow(workflow, {}, host)
        crash()
        return result

    def answer():
        eventually(lambda: ids and api.post(f"/flow_runs/{ids[0]}/input/filter", prefix="paused"))
        api.post(f"/flow_runs/{ids[0]}/resume", run_input={"approved": approved})

    with ThreadPoolExecutor() as pool:
        answering = pool.submit(answer)
        assert asking().status == ending
        answering.result()
    assert host.tools["send"].count == 1
