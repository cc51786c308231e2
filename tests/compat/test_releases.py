"""Each boundary between releases. The numbers here are written out, not read from the table."""

import pytest
from pydantic import create_model

from agentrun_compat import check, check_all, load_profile, oldest_release
from agentrun_compat.releases import EARLY_BOUNDS, ROW_OF, ROWS
from agentrun_compat.validity import TIGHTENINGS
from agentrun_compat.vocabulary import OURS, Feature, modelled
from agentrun_core.document import nodes, predicates
from support.compat import YES, blockers, by_value, judge, loop, noop, polled, sift, when
from support.documents import agent, call, chain, child, document, each, node, parallel

SCHEMAS = {
    "Choice": {
        "type": "object",
        "properties": {"c": {"type": "string", "enum": ["a", "b"], "description": "Which?"}},
    },
    "Score": {
        "type": "object",
        "properties": {
            "s": {"type": "integer", "criteria": ["low", "high"], "description": "How?"}
        },
    },
    "Outcome": {"type": "object", "properties": {"outcome": {"type": "string"}}},
    "Word": {"enum": ["None", "Some"]},
    "Nullable": {
        "type": "object",
        "properties": {"w": {"anyOf": [{"$ref": "#/definitions/Word"}, {"type": "null"}]}},
    },
}
BOTH = {"a": {"body": noop("a")}, "b": {"body": noop("b")}}


def of(*steps):
    return document(*steps, schemas=SCHEMAS)


def retried(**retry):
    return call("get", retry={"attempts": 2, **retry})


def verified(make, drives):
    return {**agent("a", verify={"out": "YesNo", "maxDrives": drives}), "node": make}


ADDITIONS = [
    (3, "behaviour:array_index", "differs", when("gte", path="scores.0", n=1)),
    (3, "behaviour:array_index", "differs", when("no_new_items", key="pages.12.new")),
    (3, "behaviour:array_index", "differs", polled(until={**YES, "path": "0"})),
    (4, "field:code.metadata", "refused", noop(metadata={})),
    (4, "field:chain.metadata", "refused", {**chain(noop()), "metadata": {"owner": "ops"}}),
    (5, "behaviour:rounded_probabilities", "note", judge(out="Choice")),
    (8, "field:agent.budget_usd", "refused", agent("a", budget_usd=1)),
    (8, "field:agent.context", "refused", agent("a", context="fresh")),
    (8, "field:agent.context", "refused", agent("a", context="fork")),
    (8, "field:loop.expect_iters", "refused", loop(expect_iters=1)),
    (8, "field:call.retry.on=effect_exit", "refused", retried(on=["exit", "effect_exit"])),
    (9, "behaviour:rounded_scores", "note", judge(out="Score")),
    (9, "behaviour:sift_splitting", "note", sift()),
    (10, "field:route.valuePath", "refused", by_value()),
    (10, "field:route.otherwise", "refused", by_value(otherwise="a")),
    (13, "behaviour:decision_receipts", "note", agent("a", verify={"out": "YesNo"})),
    (
        19,
        "field:map.failedAs",
        "refused",
        each("m", "x", noop(), onItemFailure="collect", failedAs="f"),
    ),
    (19, "field:map.onItemFailure", "refused", each("m", "x", noop(), onItemFailure="stop")),
    (23, "behaviour:any_effect_result", "note", call("get", out="Outcome")),
    (28, "field:agent.max_turns", "refused", agent("a", max_turns=3)),
    (28, "behaviour:listed_null_words", "differs", agent("a", out="Nullable")),
    (29, "predicate:field_type", "refused", when("field_type", path="x", type="null")),
    (29, "predicate:not", "refused", when("not", of=YES)),
    (29, "predicate:not", "refused", polled(fail_when={"predicate": "not", "of": YES})),
    (29, "field:judge.provider", "refused", judge(provider="jev")),
    (29, "field:judge.images", "refused", judge(images={"photo": "a.png"})),
    (29, "field:sift.model", "refused", sift(model="m")),
    (
        29,
        "field:pick.evidence",
        "refused",
        node("pick", "p", itemsPath="x", describe="d", instructions="i", as_="p", evidence="off"),
    ),
    (
        29,
        "field:route.timeoutMs",
        "refused",
        node("route", "r", state={"a": 1}, instructions="i", branches=BOTH, timeoutMs=5),
    ),
    (29, "field:ask.provider", "differs", when("ask", instructions="Fine?", provider="jev")),
    (29, "behaviour:finely_rounded_answers", "note", judge(out="Choice")),
    (29, "behaviour:decision_escalation", "note", when("ask", instructions="Fine?")),
    (32, "behaviour:sanitised_evidence", "note", judge(evidence="required")),
    (38, "field:agent.guard", "refused", agent("a", guard={"threshold": 0.5})),
    (39, "predicate:quote_missing", "refused", when("quote_missing", path="q", pages=["p"])),
    (40, "behaviour:long_jev_requests", "note", judge()),
    (42, "behaviour:optional_placeholder", "differs", agent("a", state={"x": ["{x.y?}"]})),
    (42, "behaviour:optional_placeholder", "differs", child("c", noop(), input={"x": "{x?}"})),
    (42, "behaviour:optional_placeholder", "differs", call("get", args={"x": "{x?}"})),
]

BOUNDS = [
    ("loop.maxIters", 20, lambda n: loop(maxIters=n)),
    ("call.deadline_s", 3600, lambda n: call("get", deadline_s=n)),
    ("call.retry.attempts", 5, lambda n: retried(attempts=n)),
    ("call.retry.backoff_s", 60, lambda n: retried(backoff_s=n)),
    ("call.poll.interval_s", 300, lambda n: polled(interval_s=n)),
    ("call.poll.deadline_s", 7200, lambda n: polled(deadline_s=n)),
    *(
        (f"{k}.verify.maxDrives", 4, lambda n, k=k: verified(k, n))
        for k in ("agent", "decide", "extract")
    ),
]


def unaliased(label):
    return node("extract", label, instructions="Go.", out="Any")


def in_child(*steps):
    return child("c", *steps, input={"which": "a"})


TIGHTENED = [
    (2, "note", agent("a", as_="$a")),
    (3, "note", child("c", noop(), input={"$host": 1})),
    (3, "differs", in_child(when("field_true", path="nothing"))),
    (3, "differs", in_child(parallel("p", agent("a"), agent("b", requires=["a"])))),
    (21, "differs", in_child(by_value(agent("a", requires=["nothing"])))),
    (21, "differs", in_child(by_value(agent("a"), agent("b")), agent("c", requires=["a"]))),
    (21, "differs", in_child(parallel("p", agent("a"), agent("b")), agent("c", requires=["z"]))),
    (23, "note", agent("a", as_="a$b")),
    (23, "note", unaliased("$a")),
    (23, "note", each("m", "x", noop(), onItemFailure="collect", failedAs="$f")),
    (26, "differs", parallel("p", unaliased("same"), unaliased("same"))),
    (29, "unknown", agent("a", as_=" ")),
    (29, "unknown", unaliased(" ")),
]


@pytest.mark.parametrize(("release", "feature", "severity", "step"), ADDITIONS)
def test_a_feature_arrives_at_its_release(release, feature, severity, step):
    before, at = check_all(of(step), [f"dsl@beta.{release - 1}", f"dsl@beta.{release}"])

    [finding] = [found for found in before.findings if found.feature == feature]
    assert (finding.severity, finding.path) == (severity, "/root/steps/0")
    assert finding.first_release == f"dsl@beta.{release}"
    assert finding.fix
    assert before.compatible == (severity == "note")
    assert at.compatible
    if "guard" not in feature:
        assert feature not in [found.feature for found in at.findings]
    if severity != "note":
        assert oldest_release(of(step)).oldest == f"dsl@beta.{release}"


@pytest.mark.parametrize(("name", "most", "step"), BOUNDS)
def test_a_bound_is_lifted_in_8(name, most, step):
    assert blockers(of(step(most)), "dsl@beta.1") == []
    assert blockers(of(step(most + 1)), "dsl@beta.7") == [(f"bound:{name}", "refused")]
    assert blockers(of(step(most + 1)), "dsl@beta.8") == []
    assert not check(of(step(-1)), "dsl@beta.8").compatible


@pytest.mark.parametrize(("release", "earlier", "step"), TIGHTENED)
def test_a_rule_applies_from_its_release(release, earlier, step):
    targets = [f"dsl@beta.{release - 1}", f"dsl@beta.{release}", "this"]
    severities = [
        {found.severity for found in report.findings if found.feature.startswith("invalid:")}
        for report in check_all(of(step), targets)
    ]
    assert severities == [{earlier}, {"refused"}, {"refused"}]


def test_every_row_bound_and_rule_has_a_case_above():
    tried = {feature for _, feature, _, _ in ADDITIONS}
    for row in ROWS:
        if row.title and row.first not in (None, 1):
            assert tried & {str(Feature(row.section, name)) for name in row.names}, row.title
    assert {name for name, _, _ in BOUNDS} == set(EARLY_BOUNDS)
    assert {(r.refused_from, r.severity) for r in TIGHTENINGS} == {case[:2] for case in TIGHTENED}


def without_a_row():
    return [str(feature) for feature in modelled() if feature not in ROW_OF]


def test_everything_in_the_models_has_a_row():
    assert without_a_row() == [], "add a row to agentrun_compat/releases.py"


def test_a_new_field_or_predicate_is_noticed(monkeypatch):
    retry = create_model("Retry", __base__=nodes.Retry, jitter=(float, 0))
    monkeypatch.setitem(
        nodes.NODE_MODELS,
        "call:tool",
        create_model(
            "Call", __base__=nodes.ToolCall, cache_key=(str, ""), retry=(retry | None, None)
        ),
    )
    monkeypatch.setitem(predicates.PREDICATE_MODELS, "matches", predicates.FieldTrue)

    assert set(without_a_row()) == {
        "field:call.cacheKey",
        "field:call.retry.jitter",
        "predicate:matches",
        "field:matches.path",
    }


def test_the_latest_release_and_we_have_one_vocabulary():
    latest = load_profile("dsl@beta.53")
    theirs = {f for f in ROW_OF if f.section != "behaviours" and latest.supports(f)}
    assert theirs == set(OURS)


def test_guard_lasts_from_38_to_42():
    guarded = of(child("c", agent("a", guard={}), when("lt", path="a$confidence", n=0.5)))
    result = oldest_release(guarded)
    assert (result.oldest, result.newest) == ("dsl@beta.38", "dsl@beta.42")
    assert blockers(guarded, "this") == [("field:agent.guard", "refused")]
    assert oldest_release(of(loop(guard={}))).oldest is None


def test_dispatch_is_nowhere_and_unconfirmed_from_5_to_9():
    for release in (1, 4, 5, 9, 10, 53):
        expected = "unknown" if 5 <= release <= 9 else "refused"
        found = blockers(of(by_value(kind="dispatch")), f"dsl@beta.{release}")
        assert found == [("node_kind:dispatch", expected)]


@pytest.mark.parametrize("name", ["write", "limits", "agent"])
def test_only_we_enforce_what_metadata_asks(name):
    asking = of(agent("a", metadata={"flow": {name: []}}))
    assert blockers(asking, "dsl@beta.53") == [(f"behaviour:metadata.flow.{name}", "differs")]
    assert check(asking, "this").findings == ()
    assert oldest_release(asking).oldest is None


def test_a_step_without_tools_needs_no_limit_on_its_writes():
    assert blockers(of(agent("a", tools=[], metadata={"flow": {"write": []}})), "dsl@beta.4") == []


@pytest.mark.parametrize(
    "step",
    [
        agent("a", instructions="{x?}", state={"a": "see {x?}", "{x?}": 1}),
        when("gte", path="scores.01", n=1),
        when("gte", path="0", n=1),
        when("field_true", path="x", provider="tolerated"),
        call("get", args={"node": "route", "valuePath": "x", "metadata": {}}),
        agent("a", out="Word"),
    ],
)
def test_a_lookalike_is_not_a_feature(step):
    assert check(of(step), "dsl@beta.1").findings == ()


def test_an_open_ended_release_doubts_what_came_later():
    assert blockers(of(by_value()), "dsl@beta.10+") == []
    assert blockers(of(by_value()), "dsl@beta.9+") == [("field:route.valuePath", "unknown")]
    assert blockers(of(loop(maxIters=21)), "dsl@beta.7+") == [("bound:loop.maxIters", "unknown")]
    assert not check(of(agent("a", as_="a$b")), "dsl@beta.9+").compatible


def test_a_release_without_notes_says_so():
    assert "skips beta.22" in check(of(noop()), "dsl@beta.22").caveats[0]
    assert check(of(noop()), "dsl@beta.23").caveats == ()
