import json

import pytest

from agentrun_core.admission.validation import validate_document
from support.documents import agent, call, child, code, document, each, gate, is_true, node
from support.shared import DOCUMENTS

GATE = gate("check", is_true("risky"))


def warnings(source):
    result = validate_document(source, {"risky": True, "items": []})
    assert result.ok, result.issues
    return [(warning.code, warning.path, warning.message) for warning in result.warnings]


@pytest.mark.parametrize("path", DOCUMENTS)
def test_the_public_documents_raise_no_alarm(path):
    assert validate_document(json.loads(path.read_bytes())).warnings == ()


def test_keys_outside_nodes_are_named():
    source = document(child("c", call("get", retry={"attempts": 2, "backoff": 3})))
    source["output"]["pth"] = "c"
    source |= {"$schema": "workflow.schema.json", "x-team": "support"}
    assert warnings(source) == [
        ("KEY_IGNORED", "/output/pth", '"pth" is ignored; did you mean "path"?'),
        (
            "KEY_IGNORED",
            "/root/steps/0/workflow/root/steps/0/retry/backoff",
            '"backoff" is ignored; did you mean "backoff_s"?',
        ),
    ]


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"type": "string", "minLength": "3"}, "is ignored"),
        ({"type": "object", "requried": ["a"]}, 'did you mean "required"'),
        ({"required": ["a"], "additionalProperties": False}, "required and also forbidden"),
    ],
)
def test_a_malformed_schema_is_reported_once_where_it_is_written(schema, text):
    schemas = {"Outer": {"properties": {"a": {"$ref": "#/definitions/S"}}}, "S": schema}
    ((kind, path, message),) = warnings(document(agent("a", out="Outer"), schemas=schemas))
    assert kind == "SCHEMA_MALFORMED" and path.startswith("/schemas/S") and text in message


def test_unproduced_reads_after_code_and_whole_item_states():
    source = document(each("m", "items", code("c", "s => ({n: 1})")), agent("a", requires=["typo"]))
    assert [kind for kind, *_ in warnings(source)] == ["MAP_KEEPS_STATE", "STATE_PATH_UNPRODUCED"]


@pytest.mark.parametrize(
    ("steps", "warns"),
    [
        ([call("publish"), GATE], True),
        ([call("sendEmail"), agent("a"), GATE], True),
        ([each("m", "items", call("publish")), GATE], True),
        ([GATE, call("publish")], False),
        ([call("search"), GATE], False),
        ([call("weather"), agent("a"), GATE], False),
        ([call("publish"), gate("check", is_true("publish.failed"))], False),
        ([each("m", "items", call("score")), code("c", "s => ({n: s.m.length})"), GATE], False),
        (
            [
                code("c", "s => ({way: 'a'})"),
                node(
                    "route",
                    "r",
                    valuePath="way",
                    branches={"a": {"body": call("publish")}, "b": {"body": GATE}},
                ),
            ],
            False,
        ),
    ],
)
def test_a_write_before_a_gate(steps, warns):
    assert [kind for kind, *_ in warnings(document(*steps))] == ["WRITE_BEFORE_GATE"] * warns
