import json

import pytest

from agentrun_core import load_workflow, pin_of
from agentrun_core.authoring import define_workflow
from support import documents as d
from support.corpus import VALID_DOCUMENTS


def reloaded(document, folder):
    path = folder / "saved.json"
    path.write_text(load_workflow(document).to_json(), encoding="utf-8")
    return load_workflow(path)


@pytest.mark.parametrize("document", VALID_DOCUMENTS)
def test_load_then_to_json_keeps_the_pin(document, tmp_path):
    assert reloaded(document, tmp_path).pin == pin_of(document)


@pytest.mark.parametrize(
    "value", [2**60 + 1, 1e21, 1.0, -0.0, 5e-324, float("inf"), "\ud800", "é\u2028", {"9": 1}]
)
def test_values_at_the_edge_of_json_keep_the_pin(value, tmp_path):
    document = {**d.document(d.agent("a", metadata={"value": value})), "$schema": "kept"}
    assert reloaded(document, tmp_path).pin == pin_of(document)


@pytest.mark.parametrize("document", VALID_DOCUMENTS)
def test_the_models_of_a_loaded_document_are_steps_that_say_the_same(document):
    workflow = define_workflow(
        name="again",
        schemas=document["schemas"],
        output=document["output"]["schemaId"],
        steps=[*getattr(root := load_workflow(document).document.root, "steps", [root])],
    )
    steps = json.loads(workflow.to_json())["root"]["steps"]
    assert pin_of(steps) == pin_of(document["root"].get("steps", [document["root"]]))
