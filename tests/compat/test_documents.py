"""Reading documents: real ones, foreign ones and broken ones."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrun_compat import check, check_all, oldest_release
from agentrun_core import load_workflow
from support.compat import blockers, by_value, is_valid, judge, loop, noop, polled, shell, when
from support.documents import agent, chain, child, code, document, each, node, parallel
from support.shared import CASES, SHARED, needs_shared


@needs_shared
@pytest.mark.parametrize(
    ("name", "oldest", "runs_on"),
    [
        ("company-check", 29, ["bridge"]),
        ("evidence-gate", 1, ["bridge"]),
        ("graph-nested", 1, ["bridge"]),
        ("graph-sequence", 1, ["bridge"]),
        ("issue-triage", 1, []),
        ("review-release-notes", 1, ["pi@beta.35", "server", "bridge"]),
    ],
)
def test_real_documents(name, oldest, runs_on):
    path = SHARED / "documents" / f"{name}.json"
    ours, latest, *hosts = check_all(
        path, ["this", "dsl@beta.53", "pi@beta.35", "server", "bridge"]
    )
    assert ours.findings == latest.findings == ()
    assert [report.target for report in hosts if report.compatible] == runs_on
    assert oldest_release(path).oldest == f"dsl@beta.{oldest}"


@pytest.mark.parametrize("path", CASES)
def test_the_latest_release_runs_just_the_valid_conformance_documents(path):
    workflow = json.loads(path.read_text())["workflow"]
    assert check(workflow, "dsl@beta.53").compatible == is_valid(workflow)


def test_it_looks_inside_children_and_untaken_branches():
    inner = each("m", "x", loop(body=agent("deep", max_turns=2)))
    workflow = document(by_value(second=child("c", inner, input={"x": []})))
    before = copy.deepcopy(workflow)

    [finding] = check(workflow, "dsl@beta.27").findings

    assert finding.path == "/root/steps/0/branches/b~1c/body/workflow/root/steps/0/body/body"
    assert finding.label == "deep"
    assert workflow == before


def test_a_workflow_is_checked_like_its_json():
    plain = document(by_value())
    assert check(load_workflow(plain), "dsl@beta.9") == check(plain, "dsl@beta.9")


def test_an_unknown_kind_gets_a_report_and_so_does_what_is_inside_it():
    foreign = node("paralel", "p", branches=[agent("a", max_turns=2), agent("b", out="Nope")])

    report = check(document(foreign), "dsl@beta.20")

    assert report.node_kinds == {"chain": True, "paralel": False, "agent": True}
    assert [(finding.path, finding.feature) for finding in report.findings] == [
        ("/root/steps/0", "node_kind:paralel"),
        ("/root/steps/0/branches/0", "field:agent.max_turns"),
        ("/root/steps/0/branches/1", "invalid:SCHEMA_UNKNOWN"),
    ]
    assert 'did you mean "parallel"' in report.findings[0].fix


@pytest.mark.parametrize(
    ("step", "feature"),
    [
        (agent("a", maxTurns=2), "field:agent.maxTurns"),
        (when("matches", path="x"), "predicate:matches"),
        (when("not", of={"predicate": "matches"}), "predicate:matches"),
        ({**shell(), "via": "http"}, "transport:http"),
        (agent("a", **{"verify.out": "YesNo"}), "invalid:NODE_KEY_UNKNOWN"),
        (agent("a", out="Missing"), "invalid:SCHEMA_UNKNOWN"),
        (loop(maxIters=0), "invalid:NODE_FIELD_INVALID"),
        (parallel("p", agent("a"), agent("b", as_="a")), "invalid:PARALLEL_WRITE_CONFLICT"),
        (child("c", agent("a", requires=["nothing"])), "invalid:STATE_PATH_UNPRODUCED"),
        (code("c", "s => {"), "invalid:CODE_INVALID"),
        (code("c", "s => s;"), "invalid:CODE_INVALID"),
        (code("c", "async (s) => s"), "invalid:CODE_INVALID"),
        (code("c", "(" * 100_000), "invalid:CODE_INVALID"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_document_runs_nowhere(step, feature):
    for target in ("this", "dsl@beta.53"):
        assert blockers(document(step), target) == [(feature, "refused")]
    assert oldest_release(document(step)).oldest is None


def test_a_fault_that_an_old_release_allows_hides_no_other():
    workflow = document(agent("a", as_="a$b"), child("c", agent("a", requires=["nothing"])))
    assert blockers(workflow, "dsl@beta.22") == [("invalid:STATE_PATH_UNPRODUCED", "refused")]


@pytest.mark.parametrize(("is_open", "severity"), [(True, "note"), (False, "refused")])
def test_a_read_that_the_input_schema_does_not_declare(is_open, severity):
    schema = {"type": "object", "properties": {"a": {}}, "additionalProperties": is_open}
    workflow = document(agent("x", requires=["b"]), schemas={"In": schema}, input="In")
    assert [finding.severity for finding in check(workflow, "this").findings] == [severity]


def test_no_authored_code_runs():
    endless = "(() => { for (;;) {} })()"
    breaking_out = "0); }); for (;;) {} (function () { return (0"
    assert check(document(code("a", endless)), "dsl@beta.1").node_kinds["code"]
    assert check(document(code("a", breaking_out)), "dsl@beta.1").node_kinds["code"]


def test_code_may_hold_any_character():
    assert check(document(code("a", 's => "\0 \ud800 é"')), "this").compatible


@pytest.mark.parametrize("value", [None, [], 5, {}, {"root": 1}, {"root": {"node": 1}}])
def test_what_is_no_document_gets_a_report(value):
    assert not check(value, "dsl@beta.1").compatible


def test_a_document_past_the_bounds_is_refused():
    deep = noop()
    for _ in range(2000):
        deep = chain(deep)
    assert blockers(document(deep), "this") == [("invalid:DOCUMENT_INVALID", "refused")]


RICH = document(
    by_value(
        judge(provider="jev"),
        polled(fail_when={"predicate": "not", "of": when("empty", path="x")["when"]}),
    ),
    each("m", "x", child("c", agent("a", verify={"out": "YesNo"}, tools=["read"], context="fork"))),
    parallel("p", loop(), when("ask", instructions="Fine?", state={"a": "{b?}"})),
)


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


@settings(max_examples=250)
@given(
    st.integers(0, len(list(slots(RICH))) - 1),
    st.sampled_from([..., None, True, -1, 1.5, "", "x", [], [[1]], {}, {"node": []}, {"a": {}}]),
)
def test_a_damaged_document_gets_a_report_and_never_passes_if_invalid(position, replacement):
    damaged = json.loads(json.dumps(RICH))
    holder, key = list(slots(damaged))[position]
    if replacement is ...:
        del holder[key]
    else:
        holder[key] = replacement

    ours, *others = check_all(damaged, ["this", "dsl@beta.53", "pi@beta.35", "server", "bridge"])

    if not is_valid(damaged):
        assert not any(report.compatible for report in (ours, *others))
