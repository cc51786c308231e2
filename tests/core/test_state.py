"""Paths, placeholders, `requires` and predicates."""

import pytest

from agentrun_core import Host, WorkflowStateError, load_workflow, run_workflow
from agentrun_core.document.paths import StatePath, is_concrete
from agentrun_core.document.templates import compile_strict, compile_text
from agentrun_core.document.values import ABSENT
from support.documents import agent, call, code, document, gate

STATE = {"a": {"b": [10, None]}, "n": 1.0, "text": "{n}", "o": {"z": "é", "2": True}, "none": None}


@pytest.mark.parametrize(
    ("path", "value"),
    [("a.b.0", 10), ("a.b.1", None), ("", STATE)]
    + [
        (path, ABSENT)
        for path in ("a.b.2", "a.b.01", "a.b.-1", "a.b.length", "text.0", "constructor")
    ],
)
def test_paths(path, value):
    assert StatePath(path).read(STATE) == value


@pytest.mark.parametrize("value", [ABSENT, None, " \ufeff", [], {}, [None], {"a": ""}])
def test_what_requires_refuses(value):
    assert not is_concrete(value)


@pytest.mark.parametrize("value", [0, False, "x", [[0]], {"a": {"b": False}}])
def test_what_requires_accepts(value):
    assert is_concrete(value)


@pytest.mark.parametrize(
    ("template", "rendered"),
    [
        ("{a.b}", [10, None]),
        ("{none}", None),
        ("{n} {none} {o} {a.b}", '1 null {"2":true,"z":"é"} [10,null]'),
        ("<{text}>", "<{n}>"),
        ("{state.n}", 1.0),
        ("{gone?}", None),
        ("{state.a.b.0?}", 10),
        ("x {gone?} {not-a-path} {}", "x {gone?} {not-a-path} {}"),
        ({"{n}": ["{n}", 5]}, {"{n}": [1.0, 5]}),
    ],
)
def test_strict_placeholders(template, rendered):
    assert compile_strict(template)(STATE) == rendered


def test_an_absent_path_fails_a_strict_field_and_reads_as_unset_in_text():
    with pytest.raises(WorkflowStateError) as caught:
        compile_strict("x {a.c}")(STATE)
    assert (caught.value.reason, caught.value.path) == ("missing_interpolation", "a.c")
    assert compile_text("{a.c}, {none}, {n}")(STATE) == "(a.c unset), (none unset), 1"


def fires(when, value, **state):
    workflow = load_workflow(document(code("blind", "s => ({})", as_="blind"), gate("check", when)))
    given = state if value is ABSENT else {"v": value, **state}
    return run_workflow(workflow, given).status == "escalated"


@pytest.mark.parametrize(
    ("predicate", "fields", "holds", "fails"),
    [
        ("field_equals", {"value": 1}, [1, 1.0], ["1", True, [1], ABSENT]),
        ("field_true", {}, [True], [1, "true", ABSENT]),
        ("in", {"values": ["a", 0]}, ["a", 0], [False, ["a"], None]),
        ("count_gte", {"n": 2}, [[0, 0], 2.5], [[0], "abc", {"a": 1, "b": 2}, True]),
        ("count_gte", {"n": 0}, [ABSENT, "x"], [-1]),
        ("gte", {"n": 1}, [1, 2.5], [0, True, "2", ABSENT]),
        ("lt", {"n": 1}, [0], [1, False, None, ABSENT]),
        ("empty", {}, [[], "", None, ABSENT], [{}, " ", 0, False]),
        ("no_new_items", {"key": "v"}, [[], "", None, ABSENT, 0, False], [{}, [0], 1]),
        ("field_type", {"type": "null"}, [None], [ABSENT, 0]),
        ("field_type", {"type": "number"}, [0, 1.5], [True, "1"]),
        ("not", {"of": {"predicate": "empty", "path": "v"}}, [0], [ABSENT]),
    ],
)
def test_predicates(predicate, fields, holds, fails):
    when = {"predicate": predicate, "path": "v", **fields}
    assert [fires(when, value) for value in holds + fails] == [True] * len(holds) + [False] * len(
        fails
    )


@pytest.mark.parametrize(
    ("quotes", "missing"),
    [
        ("The CAT\u2019s  mat", False),
        (["the cat, s mat!", 5, "short"], False),
        ("mat second page", True),
        ("........", True),
        ([], False),
    ],
)
def test_quote_missing(quotes, missing):
    when = {"predicate": "quote_missing", "path": "v", "pages": ["pages"]}
    assert fires(when, quotes, pages={"deep": ["On the cat's mat", "second page"]}) is missing


def test_user_code_cannot_change_state_through_what_it_gets_or_returns():
    kept = {"list": [1]}

    def meddle(request):
        request.state["items"].append("agent")
        return kept

    def tool(items):
        items.append("tool")
        kept["list"].append("later")

    given = {"items": [0]}
    workflow = load_workflow(document(agent("a"), call("tool", args={"items": "{items}"})))
    result = run_workflow(workflow, given, Host(agent=meddle, tools={"tool": tool}))
    assert result.state == {"items": [0], "a": {"list": [1]}, "tool": None}
    assert given == {"items": [0]}
