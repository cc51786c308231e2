import asyncio
import json
from dataclasses import replace

import pytest

from agentrun_core import Host, Limits, Tool, load_workflow, run_workflow
from agentrun_core.errors import EffectFailure, ItemFailure, ProviderError, WorkflowError
from agentrun_core.host.policy import Policy
from agentrun_core.testing import Recorder, load_case, run_case, scripted_host
from support.documents import agent, call, code, document, each, gate, is_true, node, report
from support.shared import CASES

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
ASK = {"predicate": "ask", "instructions": "Stop?"}


@pytest.fixture
def record(tmp_path):
    """Records a run, requires its replay to agree, and gives the case."""

    def recording(source, host, input=None, run=run_workflow):
        workflow, input = load_workflow(source), input or {}
        recorder = Recorder(workflow, input, host)
        try:
            ending = run(workflow, input, recorder.host, observers=[recorder])
        except WorkflowError as error:
            ending = error
        assert recorder.save(tmp_path / "run.json", ending) == []
        return load_case(tmp_path / "run.json")

    return recording


def in_turn(*replies):
    pending = iter(replies)

    def answer(*_request, **_arguments):
        if isinstance(reply := next(pending), Exception):
            raise reply
        return reply

    return answer


def noul(p, name="ok"):
    return {"answers": {name: {"type": "noul", "noul": p}}}


@pytest.mark.parametrize("path", CASES)
def test_recording_a_public_case_gives_its_observation(path, record):
    public = load_case(path)
    if not public.expected["valid"]:
        assert run_case(public).observed == {"valid": False}
        return
    host = scripted_host(load_workflow(public.workflow), public.script, deliver=False)
    recorded = record(public.workflow, host, public.input)
    assert run_case(replace(recorded, expected=public.expected, recording={})).passed


def test_retries_and_polls_replay_without_waiting(record, run):
    poll = {"until": is_true("done"), "interval_s": 0.1, "deadline_s": 600}
    source = document(call("job", retry={"attempts": 2, "backoff_s": 0}, poll=poll))
    busy = EffectFailure("busy", retry_class="http_429")
    case = record(source, Host(tools={"job": in_turn(busy, {}, {"done": True})}), run=run)
    turns = case.script["effect"]["/root/steps/0"]["turns"]
    assert [turn.get("result", turn.get("throw")) for turn in turns] == ["busy", {}, {"done": True}]

    step = case.workflow["root"]["steps"][0]
    step["retry"]["backoff_s"] = step["poll"]["interval_s"] = 3000
    step["poll"]["deadline_s"] = 7000
    assert run_case(case, run).passed
    del step["retry"]
    assert "busy" in run_case(case).differences[0]


def test_a_scripted_poll_that_never_settles_times_out_at_once():
    poll = {"until": is_true("done"), "interval_s": 300, "deadline_s": 3600}
    workflow = load_workflow(document(call("job", poll=poll)))
    host = scripted_host(workflow, {"effect": {"/root/steps/0": {"result": {}}}})
    with pytest.raises(EffectFailure, match="did not hold"):
        run_workflow(workflow, {}, host)


@pytest.mark.parametrize(("repairs", "outcome"), [(1, "failed"), (3, "complete")])
def test_repairs_replay_under_the_recorded_limit(record, repairs, outcome):
    source = document(agent("count", out="Count"), schemas={"Count": COUNT})
    host = Host(agent=in_turn({}, {"n": "x"}, object(), {"n": 1}), limits=Limits(repairs=repairs))
    case = record(source, host)
    assert case.expected["outcome"] == outcome
    assert len(case.script["gen"]["/root/steps/0"]["turns"]) == repairs + 1


@pytest.mark.parametrize(("verdict", "outcome"), [(0.9, "complete"), (0.1, "failed")])
def test_verify_drives_replay(record, verdict, outcome):
    async def writer(request):
        request.reject("no candidate")
        await request.review({"n": 1})
        await request.review({"n": 2})
        return {"n": 2}

    source = document(agent("a", verify={"out": "YesNo"}))
    case = record(source, Host(agent=writer, judge=in_turn(noul(0.1), noul(verdict))))
    assert case.expected["outcome"] == outcome
    assert len(case.script["judge"]["/root/steps/0"]["turns"]) == 2


def test_a_split_sift_is_one_entry(record):
    def judge(request):
        items = enumerate(request.state["items"])
        return {"answers": {f"{i}.ok": {"type": "noul", "noul": e["item"]} for i, e in items}}

    sift = node("sift", "s", itemsPath="ps", out="YesNo", as_="s", keep={"path": "ok"})
    host = Host(judge=judge, limits=Limits(questions_per_request=2))
    case = record(document(sift), host, {"ps": [0.9, 0.1, 0.2, 0.8, 0.7]})
    assert case.limits == {"maxQuestionsPerRequest": 2}
    assert case.expected["state"]["s"]["kept"] == [0, 3, 4]


@pytest.mark.parametrize(
    "failure",
    [
        RuntimeError("down"),
        ItemFailure("NO_PAGE", "gone"),
        ProviderError("auth", "bad key"),
        ProviderError("outcome_unknown", "lost"),
        EffectFailure("slow", retry_class="timeout"),
        "not the schema",
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    "step",
    [agent("x"), call("x", out="Any"), gate("x", ASK)],
    ids=lambda step: step["node"],
)
def test_failures_replay_as_they_were(record, step, failure):
    fails = in_turn(*[failure] * 3)
    items = each("all", "items", step, onItemFailure="collect", failedAs="failed")
    case = record(
        document(items), Host(agent=fails, judge=fails, tools={"x": fails}), {"items": [1]}
    )
    assert case.expected["outcome"] == "failed" or case.expected["state"]["failed"]
    assert run_case(case).observed == case.expected


def test_siblings_that_a_failure_cancelled_do_not_change_the_ending(record):
    async def worker(request):
        await asyncio.sleep(0.01 if request.item.index == 2 else 600)
        return "not an object"

    source = document(each("all", "items", agent("a")))
    case = record(source, Host(agent=worker), {"items": list(range(9))})
    assert case.expected["error"] == {"kind": "output_invalid"}


def test_what_only_the_host_knew_is_kept(record):
    async def worker(request):
        return {"answer": {"n": await request.tools["look"]()}, "note": "aside"}

    host = Host(
        agent=worker,
        tools={"look": Tool(lambda: 4, effect="read")},
        record_calls=True,
        approve=lambda escalation: True,
        policy=Policy(
            submission_schema=lambda schema, context: {"type": "object"},
            decode_submission=lambda raw, _: {"value": raw["answer"], "host": {"n": raw["note"]}},
            after_node=lambda context: {"last": context.label},
        ),
    )
    source = document(
        agent("a", out="Count"),
        gate("check", {"predicate": "gte", "path": "a.n", "n": 1}),
        code("stamp", "s => ({dice: Math.random()})"),
        schemas={"Count": COUNT},
    )
    state = record(source, host).expected["state"]
    assert state.keys() == {"a", "a$calls", "$host", "last", "dice"}


def test_a_changed_request_names_its_step(record):
    source = document(call("find", args={"q": "{q}"}), report(state={"page": "{page}"}))
    host = Host(
        agent=lambda request: {"report_markdown": "word " * 10},
        tools={"find": lambda q: 1},
        deliver=False,
    )
    case = record(source, host, {"q": "owls", "page": "long " * 1000})
    assert "long long" not in json.dumps(case.recording)
    find, write = case.workflow["root"]["steps"]
    find["args"]["q"] = "{q} at night"
    write.update(instructions="Be brief.", state={"page": "{page}!"})
    first, second, third = run_case(case).differences
    assert first == (
        'step "find" at /root/steps/0: its request no longer matches: '
        'args.q was "owls", and is "owls at night"'
    )
    assert 'step "report"' in second and "Be brief." in second
    assert "state.page" in third
