import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun_core import PinMismatchError, canonical_json, inspect_document, load_workflow, pin_of
from agentrun_core.document.files import parse_json, read_json
from support.documents import agent, document
from support.shared import DOCUMENTS, SHARED, needs_shared
from support.strategies import json_values


@needs_shared
def test_every_value_vector_matches():
    vectors = read_json(SHARED / "spec/pin-vectors.json")["values"]
    assert len(vectors) > 20
    for vector in vectors:
        value = parse_json(vector["json"], vector["case"])
        assert (canonical_json(value), pin_of(value)) == (vector["canonical"], vector["sha256"])
        workflow = load_workflow({**document(agent("a")), "extra": value})
        assert load_workflow(json.loads(workflow.to_json())).pin == workflow.pin


@pytest.mark.parametrize("path", DOCUMENTS)
def test_every_real_document_loads_and_inspects_with_its_pin(path):
    pin = read_json(SHARED / "spec/pin-vectors.json")["documents"][path.name]
    assert load_workflow(path).pin == inspect_document(read_json(path))["sha256"] == pin


@given(st.dictionaries(st.text(max_size=3) | st.integers(0, 20).map(str), json_values, max_size=6))
def test_key_order_does_not_count(value):
    assert pin_of(dict(reversed(value.items()))) == pin_of(value)


def test_a_pin_admits_only_its_own_document():
    source = document(agent("a"))
    pin = load_workflow(source).pin
    assert load_workflow(source, pin=pin.upper()).pin == pin
    with pytest.raises(PinMismatchError, match=pin):
        load_workflow({**source, "note": "edited"}, pin=pin)


def test_a_loaded_workflow_is_its_own_copy():
    source = document(agent("a"))
    workflow, pin = load_workflow(source), pin_of(source)
    source["name"] = workflow.to_dict()["name"] = "changed"
    assert workflow.pin == pin
