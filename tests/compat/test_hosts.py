"""The built-in hosts, and profiles that a team writes."""

import json

import jsonschema
import pytest

from agentrun_compat import ProfileError, UnknownTargetError, check, load_profile, profile_schema
from support.compat import blockers, judge, noop, shell, when
from support.documents import YES_NO, agent, call, child, document, each, node, parallel
from support.shared import REPOSITORY

PI = "pi@beta.35"
PROSE = node("artifact", "out", type="markdown", instructions="Write.")


def agents(count):
    return [agent(f"a{index}") for index in range(count)]


@pytest.mark.parametrize(
    ("target", "step", "expected"),
    [
        (PI, agent("a", tools=["read", "grep"], max_turns=40, context="fresh"), None),
        (PI, PROSE, ("node_kind:artifact", "refused")),
        (PI, shell(), ("transport:shell", "refused")),
        (PI, noop(), ("node_kind:code", "unknown")),
        (PI, agent("a", sopSection="Scope"), ("field:agent.sopSection", "refused")),
        (PI, agent("a", context="fork"), ("field:agent.context=fork", "refused")),
        (PI, agent("a", tools=["bash"]), ("agent_tool:bash", "unknown")),
        (PI, agent("a", max_turns=41), ("bound:agent.max_turns", "differs")),
        (PI, judge(provider="jev"), None),
        (PI, judge(provider="parallel"), ("provider:parallel", "refused")),
        (PI, each("m", "x", agent("a"), maxConcurrency=8), None),
        (PI, each("m", "x", agent("a"), maxConcurrency=9), ("bound:map.maxConcurrency", "refused")),
        (PI, parallel("p", *agents(8)), None),
        (PI, parallel("p", *agents(9)), ("bound:parallel.branches", "refused")),
        ("pi@beta.27", agent("a", max_turns=41), ("field:agent.max_turns", "refused")),
        ("pi@beta.36", agent("a"), ("host", "unknown")),
        ("server", noop(), ("node_kind:code", "refused")),
        ("server", shell(), ("transport:shell", "refused")),
        ("server", PROSE, ("node_kind:artifact", "unknown")),
        ("server", agent("a", sopSection="Scope"), ("field:agent.sopSection", "unknown")),
        ("server", agent("a", context="fork"), ("field:agent.context=fork", "unknown")),
        ("server", call("a", "mcp:github/search"), None),
        ("server", call("a", "fetch_page"), None),
        ("server", call("a", "browser"), ("tool:browser", "refused")),
        ("server", agent("a", tools=["browser"], tier="fast"), None),
        ("server", agent("a", tools=["bash"]), ("agent_tool:bash", "refused")),
        ("server", judge(provider="openrouter", model="m"), None),
        ("server", judge(provider="openrouter"), ("provider:openrouter", "refused")),
        (
            "server",
            when("quote_missing", path="q", pages=["p"]),
            ("predicate:quote_missing", "unknown"),
        ),
        ("bridge", call("a", retry={"attempts": 1}), None),
        ("bridge", call("a", retry={"attempts": 2}), ("bound:call.retry.attempts", "refused")),
        ("bridge", each("a", "x", agent("a")), ("behaviour:repeated_labels", "refused")),
        ("bridge", agent("a", state={"x": "{x?}"}), ("behaviour:optional_placeholder", "unknown")),
    ],
)
def test_a_real_host(target, step, expected):
    assert blockers(document(step), target) == ([expected] if expected else [])


@pytest.mark.parametrize(("target", "most"), [("bridge", 128), (PI, 200)])
def test_the_nodes_of_children_count(target, most):
    assert blockers(document(child("c", *agents(most - 3))), target) == []
    assert blockers(document(child("c", *agents(most - 2))), target) == [("bound:nodes", "refused")]


def test_pi_thinks_less_before_19():
    def notes(step, target):
        return [finding.feature for finding in check(document(step), target).findings]

    assert notes(agent("a"), "pi@beta.18") == ["behaviour:medium_thinking"]
    assert notes(agent("a"), "pi@beta.19") == notes(agent("a", thinking="low"), "pi@beta.18") == []


ACME = {
    "name": "acme",
    "extends": "dsl@beta.20",
    "node_kinds": {"sift": False, "approve": True},
    "fields": {"*.tier": False, "agent.max_turns": True, "agent.team": True},
    "predicates": {"not": True, "ask": "unknown"},
    "transports": ["tool"],
    "tools": ["search", "crm.*"],
    "providers": ["jev"],
    "bounds": {"*.verify.maxDrives": 2},
    "behaviours": {"composed_recovery": False},
}


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (agent("a", max_turns=2, team="ops", tools=["crm.find"]), None),
        (when("not", of={"predicate": "empty", "path": "x"}), None),
        (node("approve", "ask-a-person", body=noop()), None),
        (
            node("approve", "ask", body=agent("a", out="Missing")),
            ("invalid:SCHEMA_UNKNOWN", "refused"),
        ),
        (agent("a", tier="fast"), ("field:agent.tier", "refused")),
        (agent("a", tools=["mail"]), ("agent_tool:mail", "refused")),
        (
            agent("a", verify={"out": "YesNo", "maxDrives": 3}),
            ("bound:agent.verify.maxDrives", "refused"),
        ),
        (when("ask", instructions="Fine?"), ("predicate:ask", "unknown")),
        (when("field_type", path="x", type="null"), ("predicate:field_type", "refused")),
        (shell(), ("transport:shell", "refused")),
        (child("c", noop(), agent("a")), None),
        (each("m", "x", child("c", noop())), ("behaviour:composed_recovery", "refused")),
        (child("c", parallel("p", *agents(2))), ("behaviour:composed_recovery", "refused")),
    ],
)
def test_a_teams_profile(step, expected):
    assert blockers(document(step), ACME) == ([expected] if expected else [])


def test_a_profile_can_lift_what_its_base_restricts():
    ours = {"extends": "bridge", "bounds": {"call.retry.attempts": None}, "tools": ["a"]}
    assert check(document(call("a", retry={"attempts": 9})), ours).findings == ()
    assert check(document(noop()), {"extends": "server", "node_kinds": {"code": True}}).compatible


def test_what_a_profile_does_not_state_is_unknown():
    found = blockers(document(noop()), {"node_kinds": ["chain", "code"]})
    assert {severity for _, severity in found} == {"unknown"}


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ([], "a profile should be an object, not array"),
        ({"node_kind": []}, 'node_kind is not a field of a profile; did you mean "node_kinds"?'),
        (
            {"extends": "dsl@beta.99"},
            'extends "dsl@beta.99" is not known; did you mean "dsl@beta.53"',
        ),
        ({"tools": "search"}, "tools should be a list"),
        ({"tools": [1]}, "tools.0 should be a valid string"),
        ({"fields": {"agent.tier": "no"}}, 'fields.agent.tier should be true, false or "unknown"'),
        ({"fields": {"agent.tier": {"severity": "note"}}}, "fields.agent.tier.reason is missing"),
        (
            {"fields": {"agent.maxturns": False}},
            'no "agent.maxturns"; did you mean "agent.max_turns"',
        ),
        ({"behaviours": {"composed": True}}, 'behaviours has no "composed"'),
        ({"bounds": {"maxIters": 3}}, 'bounds has no "maxIters"; did you mean "loop.maxIters"'),
        ({"bounds": {"nodes": -1}}, "bounds.nodes should be greater than or equal to 0"),
        ({"bounds": {"nodes": True}}, "bounds.nodes should be a number"),
    ],
)
def test_a_bad_profile_names_the_field(tmp_path, profile, message):
    (file := tmp_path / "host.json").write_text(json.dumps(profile))
    with pytest.raises(ProfileError) as raised:
        load_profile(file)
    assert message in str(raised.value)
    assert str(file) in str(raised.value)


@pytest.mark.parametrize(
    ("name", "near"),
    [
        ("sever", "server"),
        ("beta.12", "dsl@beta.12"),
        ("0.1.0-beta.30", "dsl@beta.30"),
        ("dsl@beta.54", "dsl@beta.53"),
        ("dsl@beta.0", "dsl@beta.1"),
        ("Pi", "pi@beta.35"),
        ("pi@beta.3+", "pi@beta.3"),
    ],
)
def test_an_unknown_target_lists_near_names(name, near):
    with pytest.raises(UnknownTargetError, match="dsl@beta.1 to dsl@beta.53") as raised:  # noqa: RUF043
        load_profile(name)
    assert f'did you mean "{near}"' in str(raised.value)


def test_the_published_schema_is_current_and_fits_the_profiles():
    published = json.loads((REPOSITORY / "docs/host-profile.schema.json").read_text())
    assert published == profile_schema(), "agentrun compat schema > docs/host-profile.schema.json"
    validator = jsonschema.Draft202012Validator(published)
    files = list((REPOSITORY / "compat/agentrun_compat/hosts").glob("*.json"))
    assert len(files) == 3
    for profile in (ACME, *(json.loads(file.read_text()) for file in files)):
        validator.validate(profile)
    assert not validator.is_valid({"tools": "search"})
    assert not validator.is_valid(YES_NO)
