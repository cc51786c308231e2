import pytest

from agentrun_core import validate_document
from support.documents import (
    agent,
    call,
    chain,
    child,
    code,
    document,
    each,
    gate,
    is_true,
    node,
    parallel,
    report,
)

STEP = "/root/steps/0"
CLOSED = {
    "type": "object",
    "additionalProperties": False,
    "properties": {"title": {"type": "string"}, "tags": {"type": "array", "items": {}}},
}
ASK = {"predicate": "ask", "instructions": "Done?"}
POLL = {"until": is_true("done"), "interval_s": 1, "deadline_s": 60}


def shell(label, **fields):
    return node("call", label, via="shell", command="true", as_=label, deadline_s=5, **fields)


def loop(body, until):
    return node("loop", "again", body=body, until=until, maxIters=2)


def route(label="way", **bodies):
    branches = {name: {"body": body} for name, body in bodies.items()}
    return node("route", label, valuePath="q", branches=branches)


def found(*steps, given=None, **options):
    source = document(*steps, schemas={"Closed": CLOSED}, **options)
    result = validate_document(source) if given is None else validate_document(source, given)
    return [(issue.code, issue.path) for issue in result.issues]


@pytest.mark.parametrize(
    ("step", "code_", "pointer"),
    [
        (node("agnet", "a"), "NODE_KIND_UNKNOWN", ""),
        (agent("a", temperature=1), "NODE_KEY_UNKNOWN", ""),
        (shell("a", out="Any"), "NODE_KEY_UNKNOWN", ""),
        (each("m", "q", agent("a"), failedAs="lost"), "NODE_KEY_UNKNOWN", ""),
        (agent("a", tools="search"), "SHAPE_INVALID", "/tools"),
        (agent("a", effort="huge"), "SHAPE_INVALID", ""),
        (agent("a", sopSection=5), "SHAPE_INVALID", "/sopSection"),
        (agent("a", instructions=" "), "NODE_FIELD_INVALID", ""),
        (agent("a", max_turns=True), "NODE_FIELD_INVALID", ""),
        (call("a", poll={**POLL, "deadline_s": 1}), "NODE_FIELD_INVALID", ""),
        (shell("a", produces=["../out"]), "NODE_FIELD_INVALID", ""),
        (
            node("sift", "s", itemsPath="q", out="YesNo", as_="s", keep={"path": "no"}),
            "NODE_FIELD_INVALID",
            "",
        ),
        (agent("a", out="Missing"), "SCHEMA_UNKNOWN", ""),
        (node("judge", "j", state={"a": 1}, out="Closed", as_="j"), "SCHEMA_INVALID", ""),
        (agent("a", as_="a$b"), "STATE_KEY_RESERVED", ""),
        (code("$c", "s => s"), "STATE_KEY_RESERVED", ""),
        (chain(), "STRUCTURE_INVALID", ""),
        (chain(report()), "STRUCTURE_INVALID", "/steps/0"),
        (child("c", report()), "STRUCTURE_INVALID", "/workflow/root/steps/0"),
        (parallel("p", agent("a"), chain(call("b", as_="a"))), "PARALLEL_WRITE_CONFLICT", ""),
        (gate("g", {"predicate": "not", "of": ASK}), "PREDICATE_INVALID", ""),
        (gate("g", {**ASK, "gte": 0.5}), "PREDICATE_INVALID", ""),
        (
            gate("g", {"predicate": "quote_missing", "path": "a.b", "pages": ["a"]}),
            "PREDICATE_INVALID",
            "",
        ),
        (code("c", "s => s;"), "CODE_INVALID", ""),
        (code("c", "async s => s"), "CODE_INVALID", ""),
        (code("c", "42"), "CODE_INVALID", ""),
        (call("a", out="Closed", poll=POLL), "STATE_PATH_EXCLUDED", ""),
        (child("c", agent("a", requires=["q"])), "STATE_PATH_UNPRODUCED", "/workflow/root/steps/0"),
    ],
)
def test_each_fault_has_its_code_and_pointer(step, code_, pointer):
    assert found(step) == [(code_, STEP + pointer)]


@pytest.mark.parametrize(
    ("change", "issue"),
    [
        ({"v": 1}, ("WORKFLOW_FIELD_INVALID", "")),
        ({"output": {"schemaId": "Nope"}}, ("WORKFLOW_FIELD_INVALID", "")),
        ({"schemas": []}, ("SHAPE_INVALID", "/schemas")),
        (
            {"schemas": {"Any": {}, "Odd": {"$ref": "#/$defs/x"}}},
            ("SCHEMA_INVALID", "/schemas/Odd"),
        ),
        ({"schemas": {"Any": {"pattern": "("}}}, ("SCHEMA_INVALID", "/schemas/Any")),
    ],
)
def test_faults_of_the_document_itself(change, issue):
    result = validate_document({**document(agent("a")), **change})
    assert [(found.code, found.path) for found in result.issues] == [issue]


def test_a_fault_belongs_to_its_own_schema_and_not_to_those_that_refer_to_it():
    def ring(**last):
        schemas = {f"S{n}": {"items": {"$ref": f"#/definitions/S{n + 1}"}} for n in range(2000)}
        schemas["S2000"] = {"items": {"$ref": "#/definitions/S0"}, **last}
        return validate_document(document(agent("a", out="S0"), schemas=schemas))

    assert [issue.path for issue in ring(pattern="(").issues] == ["/schemas/S2000"]
    assert [warning.path for warning in ring(minItems="x").warnings] == ["/schemas/S2000/minItems"]


def test_faults_are_reported_together_with_their_near_misses():
    source = document(
        agent("a", out="Vaule"), call("b", deadline=5), gate("g", {"predicate": "emtpy"})
    )
    result = validate_document(source).to_json()
    assert [issue["path"] for issue in result["issues"]] == [f"/root/steps/{n}" for n in range(3)]
    for error, hint in zip(result["errors"], ("Value", "deadline_s", "empty"), strict=True):
        assert f'did you mean "{hint}"?' in error


@pytest.mark.parametrize(
    "steps",
    [
        [agent("a", budget=None, metadata={"any": None}, max_turns=2.0)],
        [node("decide", "d", instructions="x", out="Any", samples=3, voteField="v")],
        [agent("a", verify={"out": "YesNo", "state": {"it": "{submission} {a}"}, "odd": 1})],
        [loop(agent("a"), {**ASK, "state": {"draft": "{a}"}})],
        [agent("a", state={"{key}": "{later?}", "s": "{state.q}"})],
        [call("a", out="Closed"), gate("g", is_true("a.tags.0.deep"))],
        [call("a", out="Any", poll=POLL), gate("g", is_true("a.anything"))],
        [
            node(
                "call",
                "x",
                via="executor",
                code="return input.required",
                out="Any",
                as_="x",
                deadline_s=1,
            )
        ],
        [code("c", "s => ({})"), agent("a", requires=["unknown"])],
        [each("m", "q", agent("a", requires=["unknown"])), agent("b", requires=["also"])],
        [route(left=agent("a"), right=agent("b", as_="a")), agent("c", requires=["a"])],
        [parallel("p", each("m", "q", agent("a")), agent("a"))],
        [
            each("m", "q", shell("s", produces=["out.csv"])),
            node("artifact", "f", type="csv", path="out.csv"),
        ],
    ],
)
def test_what_other_hosts_accept_or_wrongly_refuse_is_accepted(steps):
    assert found(*steps, given={"q": 1}) == []


@pytest.mark.parametrize(
    ("steps", "code_", "pointer"),
    [
        ([agent("a", state={"x": "{gone}"})], "UNPRODUCED", "/0"),
        ([each("m", "gone", agent("a"))], "UNPRODUCED", "/0"),
        ([parallel("p", agent("a"), agent("b", requires=["a"]))], "UNPRODUCED", "/0/branches/1"),
        (
            [route(left=agent("a"), right=agent("b")), agent("c", requires=["a"])],
            "UNPRODUCED",
            "/1",
        ),
        ([loop(agent("a"), is_true("b.done"))], "UNPRODUCED", "/0"),
        (
            [code("c", "s => s"), node("artifact", "f", type="csv", path="out.csv")],
            "UNPRODUCED",
            "/1",
        ),
        ([agent("a", out="Closed"), agent("b", requires=["a.titel"])], "EXCLUDED", "/1"),
        (
            [each("m", "q", chain(call("a", out="Closed"), gate("g", is_true("a.no"))))],
            "EXCLUDED",
            "/0/body/steps/1",
        ),
        (
            [
                node("judge", "j", state={"a": 1}, out="YesNo", as_="j"),
                gate("g", is_true("j.okay")),
            ],
            "EXCLUDED",
            "/1",
        ),
    ],
)
def test_reads_are_checked_against_the_keys_of_the_input(steps, code_, pointer):
    assert found(*steps) == []
    assert found(*steps, given={"q": 1}) == [(f"STATE_PATH_{code_}", f"/root/steps{pointer}")]


def test_an_output_path_is_checked_unless_the_document_can_escalate():
    assert found(agent("a"), given={}, path="b") == [("STATE_PATH_UNPRODUCED", "")]
    assert found(agent("a"), gate("g", is_true("a")), given={}, path="b") == []
