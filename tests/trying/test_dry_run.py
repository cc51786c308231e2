import json

import jsonschema
import pytest

from agentrun_core.document.schemas import Catalog
from agentrun_core.testing import dry_run
from agentrun_core.testing.synthesis import SynthesisError, synthesize
from support.documents import agent, call, chain, code, document, each, gate, is_true, node, report
from support.shared import DOCUMENTS

ASK = {"predicate": "ask", "instructions": "Stop?"}
STRING = {"type": "string"}
SELF = {"$ref": "#/definitions/S"}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def route(label, fields=None, **bodies):
    fields = fields or {"state": {"q": "x"}, "instructions": "Which?"}
    return node("route", label, branches={k: {"body": v} for k, v in bodies.items()}, **fields)


@pytest.mark.parametrize(
    "schema",
    [
        {**STRING, "pattern": r"^[A-Z]{3}-\d{4}$"},
        {**STRING, "pattern": r"^[^\s/]+/(a|b)+$", "minLength": 30, "maxLength": 40},
        {**STRING, "maxLength": 0},
        {**STRING, "not": {"const": "x"}},
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 7},
        {"type": "integer", "exclusiveMaximum": -3},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": "number", "exclusiveMinimum": 1e300},
        {"type": "array", "items": STRING, "minItems": 12, "uniqueItems": True},
        {"type": "array", "items": record(a={"enum": [1, 2]}), "minItems": 2, "uniqueItems": True},
        {"type": "array", "contains": {"const": 3}},
        {"type": "array", "prefixItems": [STRING, {"type": "null"}], "minItems": 2},
        {"allOf": [record(a={"type": "integer"}), record(a={"minimum": 4}, b=STRING)]},
        {"oneOf": [{"type": "integer"}, {"type": "integer", "maximum": 0}, STRING]},
        {**record(a={"const": 1}), "if": record(a={"const": 1}), "then": {"required": ["b"]}},
        {"type": "object", "minProperties": 2, "propertyNames": {"pattern": "^k[0-9]+$"}},
        record(children={"type": "array", "items": SELF}),
        record(left={"anyOf": [SELF, {"type": "null"}]}, right={"anyOf": [SELF, STRING]}),
    ],
    ids=json.dumps,
)
def test_a_synthesized_value_fits(schema):
    resolved = Catalog({"S": schema})["S"].json
    jsonschema.validate(synthesize(resolved), resolved)


@pytest.mark.parametrize(
    "rule",
    [
        *({"format": name} for name in ("date-time", "date", "time", "duration", "email", "url")),
        *({"format": name} for name in ("hostname", "ipv4", "ipv6", "uri", "uuid", "regex")),
        {"pattern": r"^(?<word>\p{Lu}\p{L}+)$"},
    ],
    ids=json.dumps,
)
def test_formats_and_javascript_patterns_dry_run(rule):
    source = document(agent("a", out="S"), schemas={"S": record(text=STRING | rule)})
    assert dry_run(source).status == "passed"


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "integer", "minimum": 2, "maximum": 1},
        {**STRING, "minLength": 10**12},
        {"type": "array", "minItems": 10**12},
        record(again=SELF),
    ],
    ids=json.dumps,
)
def test_an_impossible_or_enormous_value_is_refused(schema):
    with pytest.raises(SynthesisError):
        synthesize({**schema, "definitions": {"S": schema}})


@pytest.mark.parametrize("path", DOCUMENTS)
def test_the_public_documents_pass_and_reach_every_node(path):
    inputs = path.parent.glob(f"{path.stem}.input.json")
    result = dry_run(*(json.loads(file.read_bytes()) for file in (path, *inputs)))
    assert result.to_json() == {"ok": True, "status": "passed"}


def test_a_fault_behind_gates_and_routes_is_found():
    inner = route("inner", fine=agent("b"), broken=code("bug", "s => s.no.such"))
    source = document(
        gate("first", ASK), route("outer", plain=agent("a"), deep=chain(gate("second", ASK), inner))
    )
    result = dry_run(source)
    assert (result.status, result.stage) == ("failed", "bug")
    assert result.problems[0].endswith('when "outer" takes "deep" and "inner" takes "broken"')


def test_submissions_vary_to_pass_gates_and_to_take_value_routes():
    source = document(
        agent("a", out="S"),
        gate("unsafe", {"predicate": "not", "of": is_true("a.safe")}),
        gate("low", {"predicate": "lt", "path": "a.score", "n": 7}),
        route("r", {"valuePath": "a.kind"}, one=agent("x"), two=agent("y")),
        report(),
        schemas={"S": record(safe={"type": "boolean"}, score={"type": "number"}, kind=STRING)},
    )
    assert dry_run(source).to_json() == {"ok": True, "status": "passed"}


def test_nodes_that_nothing_leads_to_are_listed():
    choice = route("r", {"valuePath": "way"}, left=agent("a"), right=agent("b"))
    result = dry_run(document(code("c", "s => ({way: 'left'})"), choice))
    assert result.status == "passed"
    assert [place.label for place in result.unreached] == ["b"]


@pytest.mark.parametrize(
    ("step", "why"),
    [
        (gate("always", {"predicate": "empty", "path": "none"}), '"always" escalated'),
        (each("m", "one", agent("a", out="No"), onItemFailure="collect", failedAs="f"), "fits"),
        (
            node("loop", "l", body=gate("g", is_true("one")), until=is_true("one"), maxIters=10**9),
            "limit",
        ),
    ],
    ids=["escalation", "synthesis", "limit"],
)
def test_a_run_that_proves_nothing_is_not_a_pass(step, why):
    source = document(step, schemas={"No": {"not": {}}})
    result = dry_run(source, {"none": [], "one": [1]})
    assert result.status == "not_run"
    assert why in result.skipped


def test_nothing_is_executed_delivered_or_waited_for(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTRUN_HOME", str(tmp_path))
    poll = {"until": is_true("done"), "interval_s": 300, "deadline_s": 3000}
    shell = node("call", "sh", via="shell", command=f"touch {tmp_path}/x", as_="sh", deadline_s=5)
    assert dry_run(document(call("job", poll=poll), shell, report())).status == "passed"
    assert not list(tmp_path.iterdir())
