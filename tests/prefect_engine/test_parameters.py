import pytest
from prefect.utilities.callables import parameter_schema

from agentrun_core import WorkflowError, load_workflow
from agentrun_prefect import to_flow
from agentrun_prefect.parameters import deployed_pin
from support.documents import code, document


def flow_for(schema, **others):
    schemas = {"In": schema, **others} if schema else {}
    source = document(code("same", "s => s"), schemas=schemas, input="In" if schema else None)
    return to_flow(load_workflow(source))


def test_the_form_has_descriptions_the_pin_and_no_references():
    tree = {"type": "object", "properties": {"below": {"$ref": "#/definitions/Tree"}}}
    properties = {
        "topic": {"type": "string", "description": "What to study.", "pattern": r"^\p{L}+$"},
        "tree": {"$ref": "#/definitions/Tree"},
    }
    flow = flow_for({"type": "object", "properties": properties, "required": ["topic"]}, Tree=tree)
    form = parameter_schema(flow.with_options(retries=1)).model_dump_for_openapi()

    assert form["required"] == ["topic"]
    assert form["properties"]["topic"]["description"] == "What to study."
    assert "pattern" not in form["properties"]["topic"]
    assert form["properties"]["tree"]["properties"] == {"below": {}}
    assert "default" not in form["properties"]["tree"]
    assert deployed_pin(form) == flow.version


@pytest.mark.parametrize("name", ["first-name", "wait_for", "from", "_private", "self", None])
def test_properties_that_cannot_be_parameters_go_in_one_input(api, name):
    flow = flow_for(name and {"type": "object", "properties": {name: {"type": "integer"}}})
    given = {name or "any": 1}
    assert list(flow.parameters.properties) == ["input"]
    assert flow(input=given).output == given


@pytest.mark.parametrize("name", ["input", "json", "args"])
def test_awkward_names_that_can_be_parameters_are(api, name):
    flow = flow_for({"type": "object", "properties": {name: {"type": "integer"}}})
    assert flow(**{name: 1}).output == {name: 1}


def test_a_flow_that_no_worker_could_import_is_not_deployed():
    with pytest.raises(WorkflowError, match="top level of a module"):
        flow_for(None).to_deployment("nowhere")
