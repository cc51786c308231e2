"""What a `code` step sees of state, and what it writes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrun_core import (
    Host,
    WorkflowCodeError,
    WorkflowInvalidError,
    WorkflowStateError,
    load_workflow,
    run_workflow,
)
from agentrun_core.sandbox.processes import SandboxProcess
from support.documents import code, document, each
from support.effects import Events

BIG = 2**63 + 1


def state_after(source, state, **fields):
    return run_workflow(load_workflow(document(code("step", source, **fields))), state).state


def patch_of(source, state):
    events = Events()
    run_workflow(load_workflow(document(code("step", source))), state, observers=[events])
    return events.details("code.patch")[0]


@pytest.fixture
def sent(monkeypatch):
    """The lines that go to sandbox processes."""
    lines, exchange = [], SandboxProcess.exchange

    def spy(process, line):
        lines.append(line)
        return exchange(process, line)

    monkeypatch.setattr(SandboxProcess, "exchange", spy)
    return lines


@pytest.mark.parametrize(
    ("source", "after"),
    [
        ("s => ({b: s.a + 1})", {"a": 1, "b": 2}),
        ("function (s) { return [s.a] }", {"a": 1, "step": [1]}),
        ("(n => s => n)(7)", {"a": 1, "step": 7}),
        ("s => null", {"a": 1, "step": None}),
        ("s => undefined", {"a": 1}),
        ("s => ({a: undefined})", {}),
        ("s => s", {"a": 1}),
        ("s => ({...s, b: 2})", {"a": 1, "b": 2}),
        ("s => { s.a = 5; return {a: 6} }", {"a": 6}),
        ("s => { s.b = s.a; delete s.a; return s }", {"b": 1}),
        (
            "s => { delete s.a; return {has: 'a' in s, keys: Object.keys(s)} }",
            {"has": False, "keys": []},
        ),
        (
            "s => ({b: Object.freeze(s).a, all: Object.entries(s)})",
            {"a": 1, "b": 1, "all": [["a", 1]]},
        ),
        (
            "s => ({own: s.hasOwnProperty('a'), text: JSON.stringify(s)})",
            {"a": 1, "own": True, "text": '{"a":1}'},
        ),
        ("s => ({b: {toJSON: () => 'x'}})", {"a": 1, "b": "x"}),
        ("s => ({['__proto__']: 2})", {"a": 1, "__proto__": 2}),
    ],
)
def test_what_a_function_writes(source, after):
    assert state_after(source, {"a": 1}) == after


def test_a_change_in_place_joins_the_patch_and_leaves_the_input_alone():
    given = {"list": [1], "deep": {"a": {"n": 1}}, "read": {"x": 1.0, "é": "ü", "2": 0, "1": 0}}
    source = "s => { s.list.push(s.read.x); s.deep.a.n++; return {} }"
    assert patch_of(source, given) == {"list": [1, 1], "deep": {"a": {"n": 2}}}
    assert given["list"] == [1]


def test_a_change_in_one_map_item_reaches_no_other():
    body = code("push", "s => s.shared.push(s.item)", as_="length")
    workflow = load_workflow(document(each("lengths", "items", body)))
    state = run_workflow(workflow, {"items": [1, 2, 3], "shared": []}).state
    assert (state["lengths"], state["shared"]) == ([1, 1, 1], [])


def test_the_second_argument_has_the_sop():
    workflow = load_workflow(document(code("step", "(s, {sop}) => ({sop})")))
    assert run_workflow(workflow, {}, Host(sop="## A\né")).state == {"sop": "## A\né"}


_TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=5)
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e15, 1e15) | _TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=3),
)


@settings(max_examples=100)
@given(_JSON)
def test_any_value_passes_through_unchanged(value):
    assert state_after("s => ({copy: s.box})", {"box": [value]}) == {
        "box": [value],
        "copy": [value],
    }


def test_odd_text_survives_in_state_and_in_source(js):
    odd = "\0\t\n\u2028\ud83d#"
    assert js("s => s[Object.keys(s)[0]] + '\0é'", {odd: odd}) == odd + "\0é"


@pytest.mark.parametrize(
    "source",
    [
        "s => s.small",
        "s => Object.keys(s).length",
        "s => 'large' in s",
        "s => { s.large = 1 }",
        "s => delete s.large",
        "s => { s.small++; return s }",
    ],
)
def test_a_key_that_is_not_read_is_not_sent(source, sent):
    state_after(source, {"small": 1, "large": "x" * 10_000_000})
    assert sum(map(len, sent)) < 1000


def test_a_small_step_takes_one_trip_once_it_has_run(sent):
    workflow = load_workflow(document(code("step", "s => ({n: s.a + (s.absent ?? s.b)})")))
    run_workflow(workflow, {"a": 1, "b": 2})
    sent.clear()
    assert run_workflow(workflow, {"a": 3, "b": 4}).state["n"] == 7
    assert len(sent) == 1


def test_a_key_that_is_only_sometimes_read_stops_being_sent_ahead(sent):
    workflow = load_workflow(document(code("step", "s => ({n: s.on ? s.text.length : 0})")))
    for on, text, length in [
        (True, "a", 1),
        (False, "b", 0),
        (True, "cc", 2),
        (False, "unread", 0),
    ]:
        assert run_workflow(workflow, {"on": on, "text": text}).state["n"] == length
    assert not any(b"unread" in line for line in sent)


def test_a_key_that_has_grown_large_is_not_sent_ahead(sent):
    workflow = load_workflow(document(code("step", "s => ({n: s.on && s.text.length})")))
    run_workflow(workflow, {"on": True, "text": "a"})
    run_workflow(workflow, {"on": False, "text": "x" * 100_000})
    assert sum(map(len, sent)) < 1000


def test_a_large_value_is_read_and_written(js):
    rows = [{"id": i, "name": f"row {i}"} for i in range(20_000)]
    assert js("s => s.rows.filter(row => row.id % 2)", {"rows": rows}) == rows[1::2]


def test_a_large_integer_passes_through_exactly():
    source = "s => { s.row.seen = true; return {rows: [s.row], name: s.row.name} }"
    row = {"id": BIG, "ids": [-BIG], "name": "n"}
    seen = {**row, "seen": True}
    assert state_after(source, {"row": row, "top": BIG}) == {
        "row": seen,
        "top": BIG,
        "rows": [seen],
        "name": "n",
    }
    assert patch_of("s => ({name: s.row.name})", {"row": row}) == {"name": "n"}
    assert state_after("s => s.row", {"row": row})["id"] == BIG


@pytest.mark.parametrize(
    ("source", "path"),
    [
        ("s => s.top + 1", "top"),
        ("s => s.rows.map(row => row.id)", "rows.0.id"),
        ("s => JSON.stringify(s.rows)", "rows.0.id"),
        ("s => { try { return s.top } catch { return 0 } }", "top"),
    ],
)
def test_reading_a_large_integer_fails_and_names_its_path(js, source, path):
    with pytest.raises(WorkflowCodeError, match=rf": {path} is beyond 2\^53"):
        js(source, {"top": 2**53, "rows": [{"id": BIG}]})


def test_a_large_integer_can_be_replaced_and_a_large_double_can_be_read_again():
    steps = code("a", "s => { s.row.id = 2 ** 60 }"), code("b", "s => ({n: s.row.id / s.safe})")
    state = run_workflow(load_workflow(document(*steps)), {"row": {"id": BIG}, "safe": 2**53 - 1})
    assert state.state["n"] == 2.0**60 / (2**53 - 1)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("s => ({ratio: 0 / 0})", '"ratio" is NaN'),
        ("s => ({seen: new Set()})", '"seen" is a Set'),
        ("s => new Map()", "is a Map"),
        ("s => ({f: [() => 1]})", "is a function"),
        ("s => ({n: 1n})", '"n" is a bigint'),
        ("s => { s.self = s }", "circular"),
        ("s => ({then() {}})", "should be synchronous"),
        ("s => (async () => 1)()", "should be synchronous"),
        ("s => { let a = []; for (let i = 0; i < 200; i++) a = [a]; return a }", "deeper than 128"),
        ("s => { let a = []; for (let i = 0; i < 3e3; i++) a = [a]; return a }", "deeper than 128"),
        ("s => { throw new Error('no luck') }", "no luck"),
        ("s => { throw {why: 'no luck'} }", '{"why":"no luck"}'),
        ("s => { throw '' }", "(no message)"),
        ("s => {\n  return s.a.b }", "property 'b' of undefined (line 2, column"),
    ],
)
def test_a_fault_is_named(source, message):
    with pytest.raises(WorkflowCodeError) as caught:
        state_after(source, {})
    assert message in str(caught.value)
    assert (caught.value.code, caught.value.label) == ("code_transform_failed", "step")


@pytest.mark.parametrize(
    "source", ["s => ({$host: {}})", "s => { s.$host = {} }", "s => ({$host: undefined})"]
)
def test_code_cannot_write_the_hosts_key(source):
    with pytest.raises(WorkflowStateError, match="reserved_state_key"):
        state_after(source, {})


@pytest.mark.parametrize(
    "source",
    ["return 1", "s => 1;", "s => 1 // note", "42", "async s => 1", "s => { with (s) {} }"],
)
def test_source_that_is_not_one_synchronous_function_is_invalid(source):
    with pytest.raises(WorkflowInvalidError, match="CODE_INVALID"):
        load_workflow(document(code("step", source)))
