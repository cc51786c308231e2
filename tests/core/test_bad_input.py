"""Files as people save them, values past the limits, and documents that are simply wrong."""

import copy
import json
import pickle
import random
from contextlib import suppress

import pytest

from agentrun_core import (
    FileError,
    Host,
    Tool,
    WorkflowError,
    inspect_document,
    load_workflow,
    run_workflow,
    validate_document,
)
from agentrun_core.document.files import read_json
from agentrun_core.document.schemas import Catalog
from agentrun_core.testing import scripted_host
from support.documents import agent, call, code, document, each, node
from support.shared import SHARED, needs_shared

SOURCE = document(agent("résumé 要約", instructions="Сделай.\nتم"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_pin_does_not_depend_on_how_the_file_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "my workflow.json"
    path.write_text(json.dumps(SOURCE, indent=2, ensure_ascii=False), encoding, newline=newline)
    assert load_workflow(path).pin == load_workflow(SOURCE).pin


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n  // why\n  "a": 1}', "line 2, column 3.*no comments"),
        (b'{\n  "a": [1,]\n}', "line 2, column 1[01].*trailing comma"),
        (b'{"NaN": 1,\n "a": NaN}', "line 2, column 7.*NaN"),
        (b'{"a": -Infinity}', "line 1, column 7.*Infinity"),
        (b'{"a":\n"caf\xe9"}', "line 2.*UTF-8"),
        (b"", "empty"),
        (b"[" * 200_000, "nests deeper"),
        (b"9" * 10_000, "too many digits"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_broken_json_is_reported_with_its_place(tmp_path, content, message):
    (path := tmp_path / "broken.json").write_bytes(content)
    with pytest.raises(FileError, match=message):
        read_json(path)


def nested(depth, value=0):
    for _ in range(depth):
        value = [value]
    return value


def cycle():
    value = {}
    value["self"] = value
    return value


def bomb():
    value = [0]
    for _ in range(60):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    ("extra", "valid"),
    [
        (nested(127), True),
        (nested(128), False),
        ([0] * 99_000, True),
        ([0] * 100_000, False),
        (cycle(), False),
        (bomb(), False),
    ],
    ids=["deep", "too deep", "large", "too large", "cycle", "shared"],
)
def test_document_bounds(extra, valid):
    issues = validate_document({**SOURCE, "extra": extra}).issues
    assert [issue.code for issue in issues] == ([] if valid else ["DOCUMENT_INVALID"])


@pytest.mark.parametrize("kind", ["map", "loop"])
def test_the_deepest_document_runs(run, kind):
    body = call("leaf")
    for _ in range(122):
        once = {"until": {"predicate": "empty", "path": "items"}, "maxIters": 1}
        body = (
            each("leaf", "items", body) if kind == "map" else node("loop", "l", body=body, **once)
        )
    result = run(load_workflow(document(body)), {"items": [0]}, Host(tools={"leaf": lambda: 1}))
    assert result.output["leaf"] == nested(122 if kind == "map" else 0, 1)


def test_state_that_grows_deeper_with_each_pass_fails_by_name():
    wrap = node(
        "workflow",
        "wrap",
        workflow=document(code("c", "s => ({})"), input="Any"),
        input={"in": "{deep?}"},
        out="Any",
        as_="deep",
    )
    forever = node(
        "loop", "l", body=wrap, until={"predicate": "field_true", "path": "deep"}, maxIters=5000
    )
    with pytest.raises(WorkflowError, match="deep"):
        run_workflow(
            load_workflow(document(forever, agent("a"))),
            {},
            Host(agent=lambda request: {"n": len(request.user)}),
        )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"when": [object()]}, r"type object.*/when/0"),
        (lambda: {1: 2}, "key of type int"),
        (lambda: float("nan"), "nan"),
        (cycle, "contains itself"),
        (lambda: nested(100_000), "deeper than 128"),
        (lambda: [0] * 6_000_000, "more than 5,000,000 values"),
        (lambda: ["x" * 2**20] * 200, "characters"),
    ],
)
def test_a_tool_that_returns_what_state_cannot_hold_fails_its_step_by_name(make, message):
    with pytest.raises(WorkflowError, match=rf'output_invalid\] step "odd".*{message}') as caught:
        run_workflow(
            load_workflow(document(call("odd"))), {}, Host(tools={"odd": Tool(make, "read")})
        )
    revived = pickle.loads(pickle.dumps(caught.value))
    assert (type(revived), str(revived)) == (type(caught.value), str(caught.value))


def test_large_integers_and_lone_surrogates_pass_through(run):
    value = {"id": 2**60 + 1, "text": "a\ud800"}
    workflow = load_workflow(
        document(call("echo", args={"value": "{value}", "text": "#{value.id}"}))
    )
    result = run(workflow, {"value": value}, Host(tools={"echo": lambda **given: given}))
    assert result.output["echo"] == {"value": value, "text": f"#{2**60 + 1}"}


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("email", "a@example.com", "a"),
        ("date", "2024-02-29", "2023-02-29"),
        ("url", "https://example.com/a", "a b"),
        ("json-pointer-uri-fragment", "#/a", "/a"),
    ],
)
def test_formats_are_asserted(name, good, bad):
    schema = Catalog({"It": {"format": name}})["It"]
    assert (schema.problems(good), len(schema.problems(bad))) == ([], 1)


ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    1e308,
    2**70,
    "",
    " ",
    "$x",
    "\ud800",
    "ask",
    [],
    [None],
    {},
    {"node": "chain"},
    {"$ref": "#"},
]


def mutated(source, rng):
    source = copy.deepcopy(source)
    places, stack = [], [source]
    while stack:
        holder = stack.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            if isinstance(holder[key], dict | list):
                stack.append(holder[key])
    holder, key = rng.choice(places)
    other, other_key = rng.choice(places)
    roll = rng.random()
    if roll < 0.2:
        del holder[key]
    elif roll < 0.35 and isinstance(holder, dict):
        holder[str(other_key)] = copy.deepcopy(rng.choice([other[other_key], *ODD_VALUES]))
    else:
        holder[key] = copy.deepcopy(other[other_key] if roll < 0.55 else rng.choice(ODD_VALUES))
    return source


def check_mutants(count, seed=0):
    cases = [read_json(path) for path in sorted(SHARED.glob("conformance/*.json"))]
    cases += [{"workflow": read_json(SHARED / "documents/issue-triage.json"), "input": {}}]
    rng, verdicts = random.Random(seed), set()
    for _ in range(count):
        case = rng.choice(cases)
        source = mutated(case["workflow"], rng)
        verdict = validate_document(source, case["input"])
        verdicts.add(verdict.ok)
        assert all(issue.code and issue.message for issue in verdict.issues)
        if verdict.ok:
            workflow = load_workflow(source)
            assert inspect_document(source)["sha256"] == workflow.pin
            with suppress(WorkflowError):
                run_workflow(
                    workflow, case["input"], scripted_host(workflow, case.get("script", {}))
                )
    return verdicts


@needs_shared
def test_a_mutated_document_runs_or_is_refused_and_never_crashes():
    assert check_mutants(1000) == {True, False}
