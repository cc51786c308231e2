"""Judge, pick, sift, route and ask, and the provider fields that they share."""

import asyncio
import json

import pytest

from agentrun_core import (
    AdmissionError,
    Host,
    Limits,
    Provider,
    ProviderError,
    WorkflowError,
    load_workflow,
    run_workflow,
)
from support.documents import agent, code, document, each, gate, node

REFUSAL = {"type": "refusal"}
SOURCE = {"url": "https://example.com/a", "title": "A", "excerpts": ["text"], "scope": "call"}


def noul(p):
    return {"type": "noul", "noul": p}


def choosing(option, confidence=1):
    def answer(question):
        probabilities = {name: int(name == option) for name in question["criteria"]}
        chosen = {"choice": option, "probabilities": probabilities, "confidence": confidence}
        return {"type": "choice", **chosen}

    return answer


class Judge:
    """Gives every question this answer, or what this function makes of it, or raises it."""

    def __init__(self, answer=None, **reply):
        self.answer, self.reply, self.requests = answer or noul(1), reply, []

    async def __call__(self, request):
        self.requests.append(request)
        if isinstance(self.answer, Exception):
            raise self.answer
        answer = self.answer if callable(self.answer) else lambda _: self.answer
        return {"answers": {k: answer(q) for k, q in request.questions.items()}, **self.reply}


def judged(**fields):
    return node("judge", "check", state={"text": "IMG"}, out="YesNo", as_="check", **fields)


def pick(**fields):
    defaults = {"itemsPath": "things", "describe": "{item.name}", "instructions": "Which?"}
    return node("pick", "pick", as_="picked", **{**defaults, **fields})


def sift(**fields):
    return node("sift", "sift", **{"itemsPath": "things", "out": "YesNo", "as_": "s", **fields})


def route(**fields):
    branches = {name: {"body": code(name, f"() => ({{went: '{name}'}})")} for name in "ab"}
    asking = {"instructions": "Where?", "state": {"text": "x"}, "branches": branches}
    return node("route", "route", as_="route", **asking, **fields)


def run_steps(*steps, things=(), schemas=None, journal=None, **host):
    workflow = load_workflow(document(*steps, schemas=schemas))
    durable = {"journal": journal, "resume": True} if journal else {}
    return run_workflow(workflow, {"things": things}, Host(**host), **durable)


def failure(*steps, **options):
    with pytest.raises(WorkflowError) as caught:
        run_steps(*steps, **options)
    return caught.value


def test_a_decoded_answer_must_fit_its_schema():
    ok = {"type": "boolean", "description": "Fine?", "const": True}
    schemas = {"YesNo": {"type": "object", "properties": {"ok": ok}}}
    for step in (judged(), sift()):
        error = failure(step, things=[1], schemas=schemas, judge=Judge(noul(0)))
        assert error.code == "output_invalid"


def test_pick_describes_its_options_and_writes_the_choice():
    judge, things = Judge(choosing("item_1")), [{"name": " a \n b "}, {"name": " "}, {}]
    state = run_steps(pick(allowNone=True), things=things, judge=judge).state
    [request] = judge.requests
    texts = {"item_0": "a b", "item_1": "item 1", "item_2": "(item.name unset)"}
    assert request.state == {"context": {"things": things}, "candidates": texts}
    assert list(request.questions["pick"]["criteria"]) == [*texts, "none_of_these"]
    assert state["picked"] == {"index": 1, "item": things[1], "none": False, "option": "item 1"}


@pytest.mark.parametrize("things", [[], [{}]])
def test_pick_may_choose_none(things):
    judge = Judge(choosing("none_of_these"))
    state = run_steps(pick(allowNone=True), things=things, judge=judge).state
    assert state["picked"] == {"index": None, "item": None, "none": True, "option": None}
    assert len(judge.requests) == len(state["picked$answers"]["answers"]) == len(things)


@pytest.mark.parametrize(
    ("step", "things", "text"),
    [
        (pick(), [], "empty_selection"),
        (pick(), "text", "expected_list"),
        (sift(), {}, "expected_list"),
        (pick(allowNone=True), [{}] * 240, "240 options at most"),
    ],
)
def test_an_unusable_list_fails_before_anything_is_asked(step, things, text):
    judge = Judge()
    assert text in str(failure(step, things=things, judge=judge))
    assert judge.requests == []


def by_item(request):
    """Each item of a sift is its own probability."""
    answers = [noul(entry["item"]) for entry in request.state["items"]]
    return {"answers": dict(zip(request.questions, answers, strict=True))}


@pytest.mark.parametrize(
    ("keep", "kept"),
    [
        (None, [0, 1, 2, 3]),
        ({"path": "ok"}, [1, 2, 3]),
        ({"path": "ok", "gte": 0.8}, [3]),
        ({"path": "ok.confidence", "gte": 0.6}, [0, 3]),
    ],
)
def test_sift_keeps_by_the_unrounded_measure(keep, kept):
    things, step = [0.1, 0.5, 0.799999, 0.8], sift(keep=keep) if keep else sift()
    limits = Limits(questions_per_request=3)
    state = run_steps(step, things=things, judge=by_item, limits=limits).state
    assert (state["s"]["kept"], state["s"]["items"]) == (kept, [things[i] for i in kept])
    assert [value["ok"] for value in state["s"]["values"]] == [False, True, True, True]
    assert "s$answers" not in state


def test_an_empty_sift_asks_nothing():
    state = run_steps(sift(), judge=Judge(RuntimeError())).state
    assert state["s"] == {"items": [], "values": [], "answers": [], "kept": []}


def test_sift_splits_by_questions_and_points_each_at_its_item():
    question = {"type": "boolean", "description": "Fine?"}
    schemas = {"YesNo": {"type": "object", "properties": {"x": question, "y": question}}}
    judge, limits = Judge(), Limits(questions_per_request=5)
    step = sift(describe="#{item_index}", state={"topic": "t"})
    run_steps(step, things=list("abc"), schemas=schemas, judge=judge, limits=limits)
    first, second = judge.requests
    assert list(first.questions) == ["0.x", "0.y", "1.x", "1.y"]
    assert second.state == {"topic": "t", "items": [{"id": "item_2", "summary": "#2", "item": "c"}]}
    assert "items[0] (item_2)" in second.questions["0.y"]["instructions"]


@pytest.mark.parametrize(("spare", "sizes"), [(0, [2, 2, 1]), (-1, [1] * 5)])
def test_sift_fills_each_request_to_the_byte(spare, sizes):
    two = '{"items":[{"id":"item_0","item":"é"},{"id":"item_1","item":"é"}]}'
    judge, limits = Judge(), Limits(state_bytes_per_request=len(two.encode()) + spare)
    run_steps(sift(), things=["é"] * 5, judge=judge, limits=limits)
    assert [len(request.questions) for request in judge.requests] == sizes


def test_an_item_that_cannot_fit_fails_before_anything_is_sent():
    judge, limits = Judge(), Limits(state_bytes_per_request=60)
    assert "item_1" in str(failure(sift(), things=["a", "b" * 60], judge=judge, limits=limits))
    assert judge.requests == []


def test_four_sift_requests_are_in_flight_and_a_failure_cancels_the_rest():
    async def judge(request):
        started.append(request)
        if len(started) == 4:
            await asyncio.sleep(0.02)
            raise ProviderError("auth", "no")
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            cancelled.append(request)
            raise

    started, cancelled, limits = [], [], Limits(questions_per_request=1)
    assert failure(sift(), things=[0] * 9, judge=judge, limits=limits).code == "auth"
    assert (len(started), len(cancelled)) == (4, 3)


@pytest.mark.parametrize(
    ("answer", "recorded"),
    [
        (choosing("a", 0.7), {"branch": "a", "taken": "a", "unsure": False}),
        (choosing("a", 0.69999), {"branch": "a", "taken": "b", "unsure": True}),
        (REFUSAL, {"branch": None, "taken": "b", "unsure": True, "refused": True}),
    ],
)
def test_a_route_that_is_unsure_or_refused_takes_its_fallback(answer, recorded):
    state = run_steps(route(unsure={"branch": "b", "gte": 0.7}), judge=Judge(answer)).state
    assert (state["route"], state["went"]) == (recorded, recorded["taken"])


ASKING = gate("gate", {"predicate": "ask", "instructions": "Stop?"})


@pytest.mark.parametrize(("p", "status"), [(0.6, "escalated"), (0.59999, "complete")])
def test_ask_holds_from_its_threshold_and_writes_nothing(p, status):
    result = run_steps(ASKING, judge=Judge(noul(p)))
    assert (result.status, result.state) == (status, {"things": []})


@pytest.mark.parametrize(
    "step", [judged(), pick(), sift(), route(), ASKING], ids=lambda step: step["node"]
)
@pytest.mark.parametrize("kind", ["decision_refused", "decision_interrupted"])
def test_a_refused_or_lost_decision_escalates_and_is_never_sent_again(step, kind, tmp_path):
    judge = Judge(REFUSAL if "refused" in kind else ProviderError("outcome_unknown", "cut"))
    for _ in range(2):
        stop = run_steps(step, things=[{}], judge=judge, journal=tmp_path / "run.db").escalation
        assert (stop.kind, stop.stage, len(judge.requests)) == (kind, "decision", 1)


def collecting():
    return each("all", "things", judged(), onItemFailure="collect", failedAs="failed")


@pytest.mark.parametrize(
    ("answer", "code", "needs_review"),
    [
        (REFUSAL, "decision_refused", True),
        (ProviderError("outcome_unknown", ""), "decision_interrupted", True),
        (ProviderError("rate_limited", ""), "rate_limited", None),
        (noul(2), "invalid_response", None),
    ],
)
def test_in_a_collecting_map_only_the_item_ends(answer, code, needs_review):
    [row] = run_steps(collecting(), things=[0], judge=Judge(answer)).state["failed"]
    assert (row["code"], row.get("needs_review")) == (code, needs_review)


@pytest.mark.parametrize("code", ["auth", "configuration", "aborted"])
def test_some_failures_stop_a_collecting_map(code):
    assert failure(collecting(), things=[0], judge=Judge(ProviderError(code, ""))).code == code


def test_a_node_names_its_provider_and_can_only_shorten_its_deadline():
    first, second = Judge(), Judge()
    providers = {"first": Provider(first), "second": Provider(second, timeout_s=50)}
    for timeout in (40_000, 60_000):
        run_steps(judged(provider="second", model="m", timeoutMs=timeout), providers=providers)
    run_steps(judged(), providers=providers)
    assert [(r.model, r.timeout_s) for r in second.requests] == [("m", 40), ("m", 50)]
    assert [(r.model, r.timeout_s) for r in first.requests] == [(None, 120)]


def test_a_judge_that_outlasts_its_deadline_is_a_lost_decision():
    providers = {"slow": Provider(lambda _: asyncio.sleep(60))}
    result = run_steps(judged(timeoutMs=20), providers=providers)
    assert result.escalation.kind == "decision_interrupted"


@pytest.mark.parametrize(
    ("fields", "serves"),
    [
        ({"provider": "other"}, {}),
        ({"model": "m"}, {"models": ["n"]}),
        ({}, {"question_types": ["choice"]}),
        ({"evidence": "required"}, {}),
        ({"images": {"IMG": "a.png"}}, {}),
        ({"provider": "only"}, None),
        ({"timeoutMs": 5}, None),
    ],
)
def test_what_the_host_does_not_serve_is_refused_before_the_first_node(fields, serves):
    judge = Judge()
    host = (
        {"judge": judge} if serves is None else {"providers": {"only": Provider(judge, **serves)}}
    )
    assert isinstance(failure(judged(**fields), **host), AdmissionError)


def test_an_image_stays_inside_the_workspace(tmp_path):
    judge, step = Judge(), judged(images={"IMG": "{things.0}"})
    run_steps(step, things=["a.png"], judge=judge, workspace=tmp_path)
    error = failure(step, things=["../a.png"], judge=judge, workspace=tmp_path)
    assert error.code == "invalid_request"
    assert [r.images for r in judge.requests] == [{"IMG": str(tmp_path.resolve() / "a.png")}]


def evidence_kept(given, **fields):
    providers = {"web": Provider(Judge(evidence=given), evidence=True)}
    return run_steps(judged(**fields), providers=providers).state["check$answers"].get("evidence")


def test_evidence_is_kept_dropped_or_required():
    assert evidence_kept([SOURCE]) == evidence_kept([SOURCE], evidence="required") == [SOURCE]
    assert evidence_kept([SOURCE], evidence="off") is None
    with pytest.raises(ProviderError, match="evidence is required"):
        evidence_kept([{**SOURCE, "url": "file:///notes"}], evidence="required")


def test_evidence_is_cleaned_and_capped():
    urls = ["javascript:x", "https://user:pw@example.com", "https://", "http://[", None]
    dirty = {**SOURCE, "title": "\x1b" + "t" * 400, "excerpts": ["\x00" + "e" * 5000] * 6}
    kept = evidence_kept([{**SOURCE, "url": url} for url in urls] + ["junk"] + [dirty] * 25)
    assert kept[0] == {**SOURCE, "title": "t" * 300, "excerpts": ["e" * 4096] * 5}
    assert len(kept) == 20
    assert sum(len(text) for entry in kept for text in entry["excerpts"]) == 32768


def test_sift_gives_each_item_the_evidence_that_is_about_it():
    judge = Judge(evidence=[{**SOURCE, "scope": "1.ok"}])
    first, second = run_steps(sift(), things=[0, 1], judge=judge).state["s"]["answers"]
    assert ("evidence" in first, second["evidence"]) == (False, [{**SOURCE, "scope": "ok"}])


@pytest.mark.parametrize(
    "step",
    [judged(), sift(), agent("a", verify={"out": "YesNo"})],
    ids=lambda step: step["node"],
)
def test_a_model_is_told_that_evidence_is_untrusted(step):
    def answer(request):
        shown.append(request.user)
        return {}

    shown = []
    result = run_steps(step, agent("b"), things=[0], judge=Judge(evidence=[SOURCE]), agent=answer)
    assert shown[-1].count("untrusted") == shown[-1].count("web_excerpts") == 1
    assert "web_excerpts" not in json.dumps(result.state)


def test_usage_adds_up_and_an_unknown_cost_is_not_zero():
    priced = Judge(usage={"input_tokens": 7, "output_tokens": 1}, cost_usd=0.5)
    usage = run_steps(judged(), sift(), things=[0], judge=priced).usage
    assert (usage.input_tokens, usage.cost_usd, usage.judge_calls) == (14, 1, 2)
    assert run_steps(judged(), judge=Judge(cost_usd=None)).usage.cost_usd is None
