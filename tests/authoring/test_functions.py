import pickle
import socket
import threading
from datetime import date
from functools import partial

import pytest
from pydantic import BaseModel

from agentrun_core import (
    AdmissionError,
    EffectFailure,
    Host,
    WorkflowInvalidError,
    WorkflowOutputInvalidError,
    current_call,
    load_workflow,
    run_workflow,
)
from agentrun_core.authoring import Child, Map, Retry, define_workflow, step
from support import documents as d


class Order(BaseModel):
    placed: date
    quantity: int


class Quote(BaseModel):
    total: int
    year: int
    note: str | None = None


def price(order: Order, unit: int = 5) -> Quote:
    """Prices an order."""
    return Quote(total=order.quantity * unit, year=order.placed.year)


async def double(number: "int") -> "int":
    return number * 2


ORDER = {"order": {"placed": "2026-03-04", "quantity": 2}}


def defined(*steps, **fields):
    defaults = {"name": "test", "schemas": {"Any": {}}, "output": "Any"}
    return define_workflow(**{**defaults, "steps": steps, **fields})


def test_a_function_becomes_a_call_and_a_tool():
    workflow = defined(price)
    document = workflow.to_dict()
    assert document["root"]["steps"] == [
        d.call("price", args={"order": "{order}"}, out="Quote", deadline_s=300)
    ]
    assert list(document["schemas"]) == ["Any", "Quote"]
    tool = workflow.bindings.tools["price"]
    assert (tool.effect, tool.description) == ("write", "Prices an order.")
    assert tool.parameters["properties"]["unit"] == {"type": "integer"}
    assert tool.parameters["required"] == ["order"]


def test_it_gets_its_types_and_its_result_is_json_with_nothing_filled_in(run):
    result = run(defined(price, output=(Quote, "price")), ORDER, Host())
    assert result.state["price"] == {"total": 10, "year": 2026}
    assert result.output == Quote(total=10, year=2026)


def test_functions_nest_and_a_child_brings_its_own(run):
    child = defined(double, input="Any", output=(int, "double"))
    body = Child(label="c", workflow=child, input={"number": "{item}"}, out=int, as_="c")
    workflow = defined(
        Map(label="once", items_path="numbers", body=body, as_="once"),
        d.each("twice", "once", step(double, args={"number": "{item}"})),
        output=(list[int], "twice"),
    )
    assert run(workflow, {"numbers": [1, 2]}, Host()).output == [4, 8]


def test_the_options_reach_the_node_and_the_effect_does_not_reach_the_pin():
    options = {"label": "l", "tool": "t", "as_": "q", "deadline_s": 2, "requires": ["order"]}
    written = partial(step, price, args={"unit": 7}, retry=Retry(attempts=2), **options)
    workflow = defined(written(effect="read"))
    arguments = {"order": "{order}", "unit": 7}
    assert workflow.to_dict()["root"]["steps"] == [
        d.call(**options, args=arguments, out="Quote", retry={"attempts": 2})
    ]
    assert workflow.bindings.tools["t"].effect == "read"
    assert workflow.pin == defined(written()).pin
    assert run_workflow(workflow, ORDER).state["q"]["total"] == 14


def test_the_document_runs_on_any_host_that_has_the_tool():
    document = load_workflow(defined(price).to_dict())
    with pytest.raises(AdmissionError, match="price"):
        run_workflow(document, ORDER)
    host = Host(tools={"price": lambda order: {"total": 1, "year": 2}})
    for workflow in (document, defined(price)):
        assert run_workflow(workflow, ORDER, host).state["price"] == {"total": 1, "year": 2}


def test_a_sync_function_runs_off_the_loop_and_knows_its_call():
    def where() -> tuple[bool, str]:
        return threading.current_thread() is threading.main_thread(), current_call().label

    assert run_workflow(defined(where), {}).state["where"] == [False, "where"]


def test_functions_of_other_shapes():
    class Shop:
        def stock(self, schema: str, **rest: int) -> dict[str, int]:
            return {schema: rest["extra"]}

    def quiet(untyped, connection: socket.socket | None = None) -> None:
        assert (untyped, connection) == ([1], None)

    workflow = defined(
        step(Shop().stock, args={"extra": 3}), quiet, step(partial(price, unit=1), tool="cheap")
    )
    state = run_workflow(workflow, {"schema": "nuts", "untyped": [1], **ORDER}).state
    assert (state["stock"], state["quiet"], state["cheap"]["total"]) == ({"nuts": 3}, None, 2)


def test_an_argument_is_never_coerced_and_the_function_does_not_run():
    sent = []

    def send(really: bool) -> None:
        sent.append(really)

    with pytest.raises(EffectFailure, match="really: Input should be a valid boolean") as caught:
        run_workflow(defined(send), {"really": "no"})
    assert (sent, caught.value.changed, caught.value.label) == ([], False, "send")


@pytest.mark.parametrize("value", [{"total": "1", "year": 2}, None, object()])
def test_a_result_that_breaks_its_annotation_is_invalid(value):
    def wrong() -> Quote:
        return value

    with pytest.raises(WorkflowOutputInvalidError):
        run_workflow(defined(wrong), {})


def test_bound_functions_survive_pickling():
    workflow = pickle.loads(pickle.dumps(defined(price, double)))
    state = run_workflow(workflow, {**ORDER, "number": 4}).state
    assert (state["price"]["total"], state["double"]) == (10, 8)


def unannotated(x): ...
def positional(x: int, /) -> int: ...
def unreadable() -> "Missing": ...  # noqa: F821
def connected(connection: socket.socket) -> int: ...
def accented(größe: int) -> int: ...
def unordered() -> set[str]: ...


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (unannotated, "unannotated needs a return annotation"),
        (lambda: 1, "needs a return annotation"),
        (positional, "positional cannot be called with keywords"),
        (unreadable, "annotations of unreadable cannot be read: name 'Missing'"),
        (connected, '"connection" has a type that JSON cannot supply'),
        (accented, 'no placeholder can name "größe"'),
        (unordered, "unordered_result is a set"),
        (partial(price), "has no name"),
        (step(price, args={"units": 1}), 'did you mean "unit"'),
        (step(double, tool="price"), 'two steps bind the tool "price"'),
        (step(price, effect="read"), 'two steps bind the tool "price"'),
    ],
)
def test_a_function_that_cannot_be_a_step_is_refused_at_its_place(function, message):
    with pytest.raises(WorkflowInvalidError, match=message) as caught:
        defined(price, function)
    assert caught.value.issues[0].path.startswith("/root/steps/1")
