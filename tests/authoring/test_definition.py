import json
import pickle
import subprocess
import sys
from types import MappingProxyType

import pytest
from pydantic import BaseModel, ValidationError

from agentrun_core import Host, WorkflowInputInvalidError, WorkflowInvalidError, load_workflow
from agentrun_core import authoring as a
from agentrun_core.authoring import define_workflow
from agentrun_core.document import nodes as n
from agentrun_core.document.predicates import PREDICATE_MODELS
from support import documents as d


class Question(BaseModel):
    text: str
    note: str | None = None


class Answer(BaseModel):
    text: str


ANSWER = a.Agent(label="answer", instructions="Answer.", out=Answer)


def defined(*steps, **fields):
    defaults = {"name": "test", "schemas": {"Any": {}, "YesNo": d.YES_NO}, "output": "Any"}
    return define_workflow(**{**defaults, "steps": steps, **fields})


def steps_of(workflow):
    return workflow.to_dict()["root"]["steps"]


def refusal(*steps, **fields):
    with pytest.raises(WorkflowInvalidError) as caught:
        defined(*steps, **fields)
    (issue,) = caught.value.issues
    return issue


def test_the_document_holds_what_was_written_and_no_default():
    workflow = define_workflow(
        name="answers",
        schemas={"In": Question, "Out": {"type": "array"}},
        input="In",
        output=("Out", "answers"),
        steps=[a.Map(label="each", items_path="text", body=ANSWER, as_="answers")],
    )
    text = {"type": "string"}
    body = {"node": "agent", "label": "answer", "instructions": "Answer.", "out": "Answer"}
    assert json.loads(workflow.to_json()) == {
        "v": 2,
        "name": "answers",
        "schemas": {
            "In": {
                "type": "object",
                "properties": {"text": text, "note": {"anyOf": [text, {"type": "null"}]}},
                "required": ["text"],
            },
            "Out": {"type": "array"},
            "Answer": {"type": "object", "properties": {"text": text}, "required": ["text"]},
        },
        "input": {"schemaId": "In"},
        "output": {"schemaId": "Out", "path": "answers"},
        "root": d.chain(d.each("each", "text", body, as_="answers")),
    }


def test_a_default_that_the_author_wrote_is_kept():
    each = a.Map(label="each", items_path="x", body=ANSWER, as_="y", max_concurrency=4)
    assert steps_of(defined(each))[0]["maxConcurrency"] == 4


@pytest.mark.parametrize(
    "ends",
    [
        {"input": Question, "output": (Answer, "answer")},
        {"schemas": {"Q": Question, "A": Answer}, "input": "Q", "output": ("A", "answer")},
    ],
    ids=["models", "ids"],
)
def test_a_run_takes_and_returns_the_models(run, ends):
    workflow = define_workflow(name="typed", steps=[ANSWER], **ends)
    host = Host(agent=lambda request: Answer(text=request.state["text"].upper()))
    result = run(workflow, Question(text="why"), host)
    assert result.output == Answer(text="WHY")
    assert result.state == {"text": "why", "answer": {"text": "WHY"}}
    assert result.to_json()["output"] == {"text": "WHY"}
    with pytest.raises(WorkflowInputInvalidError):
        run(workflow, {"text": 1}, host)


def test_a_flow_takes_the_model_or_its_fields_and_returns_the_model(api):
    from agentrun_prefect import to_flow

    class Thread(BaseModel):
        first: Question
        topic: str | None = None

    workflow = define_workflow(name="t", input=Thread, output=(Answer, "answer"), steps=[ANSWER])
    flow = to_flow(workflow, Host(agent=lambda request: {"text": request.user}))
    expected = Answer(text='{"first":{"text":"why"}}')
    assert flow(Thread(first=Question(text="why"))).output == expected
    assert flow(first=Question(text="why")).output == expected


def test_every_form_of_node_and_predicate_has_a_constructor():
    exported = [value for value in vars(a).values() if isinstance(value, type)]
    for model in (*n.NODE_MODELS.values(), *PREDICATE_MODELS.values()):
        assert any(issubclass(constructor, model) for constructor in exported), model


def test_constructors_and_mappings_give_the_same_document():
    code, raw_code = a.Code(label="c", code="s => 1"), d.code("c", "s => 1")
    models = [
        a.Loop(label="l", body=raw_code, until=a.Not(of=a.Gte(path="c", n=2)), max_iters=2),
        a.Parallel(label="p", branches=(code, a.Chain(steps=[raw_code]))),
        a.ValueRoute(
            label="v", value_path="x", branches={"a": a.Branch(body=code), "b": {"body": code}}
        ),
        a.JudgedRoute(
            label="j",
            state={"x": 1.0},
            instructions="Which?",
            branches={"body": a.Branch(criteria="If so.", body=code), "out": {"body": raw_code}},
            unsure=a.Unsure(branch="out", gte=0.7),
            timeout_ms=5,
        ),
        a.ShellCall(
            label="s", command="ls", as_="s", deadline_s=9, retry=a.Retry(attempts=2, backoff_s=0)
        ),
        a.Extract(
            label="e", instructions="Go.", out="Any", verify=a.Verify(out="YesNo", max_drives=3)
        ),
    ]
    below_two = {"predicate": "not", "of": {"predicate": "gte", "path": "c", "n": 2}}
    raw_branch = {"body": raw_code}
    mappings = [
        d.node("loop", "l", body=raw_code, until=below_two, maxIters=2),
        d.parallel("p", raw_code, d.chain(raw_code)),
        d.node("route", "v", valuePath="x", branches={"a": raw_branch, "b": raw_branch}),
        d.node(
            *("route", "j"),
            state={"x": 1},
            instructions="Which?",
            branches={"body": {"criteria": "If so.", **raw_branch}, "out": raw_branch},
            unsure={"branch": "out", "gte": 0.7},
            timeoutMs=5,
        ),
        d.node("call", "s", via="shell", command="ls", as_="s", deadline_s=9)
        | {"retry": {"attempts": 2, "backoff_s": 0}},
        d.node("extract", "e", instructions="Go.", out="Any")
        | {"verify": {"out": "YesNo", "maxDrives": 3}},
    ]
    assert steps_of(defined(*models)) == mappings
    assert defined(*models).pin == defined(*mappings).pin


def test_models_and_types_may_stand_inside_mappings():
    gate = MappingProxyType(d.gate("g", a.Empty(path="x")))
    inline = {**d.document(ANSWER, input=Question), "output": {"schemaId": Answer}}
    each = d.each("m", "x", d.chain(gate, d.child("c", workflow=inline, out=Answer)))
    gate, child = steps_of(defined(each))[0]["body"]["steps"]
    assert gate["when"] == {"predicate": "empty", "path": "x"}
    assert child["out"] == child["workflow"]["output"]["schemaId"] == "Answer"
    assert child["workflow"]["schemas"]["Question"]["required"] == ["text"]


def test_a_mapping_inside_a_model_is_kept_as_written():
    when = {"predicate": "empty", "path": "x", "comment": "kept"}
    gate = a.Escalate(label="g", when=when, kind="k", stage="s", summary="S.")
    assert steps_of(defined(gate))[0]["when"] == when


def test_later_changes_to_what_was_passed_do_not_reach_the_workflow():
    state, schema = {"x": ["{x}"]}, {"type": "object"}
    workflow = defined(d.agent("a", state=state), schemas={"Any": schema})
    before = workflow.to_json()
    state["x"].append(1)
    schema["type"] = "array"
    workflow.to_dict()["name"] = "other"
    assert workflow.to_json() == before
    assert workflow.document.root.steps[0].state == {"x": ["{x}"]}


def test_a_misspelt_keyword_is_refused_where_a_document_would_tolerate_it():
    with pytest.raises(TypeError, match='Keep has no field "gt"; did you mean "gte"'):
        a.Keep(path="ok", gt=0.8)
    sift = d.node("sift", "s", itemsPath="x", out="YesNo", as_="s", keep={"path": "ok", "gt": 1})
    assert load_workflow(d.document(sift)).document.root.steps[0].keep.gte is None


def test_a_wrong_value_is_refused_by_its_constructor():
    with pytest.raises(ValidationError, match="max_concurrency"):
        a.Map(label="m", items_path="x", body=ANSWER, as_="y", max_concurrency=0)


def test_documents_do_not_accept_python_names():
    with pytest.raises(WorkflowInvalidError, match='no key "items_path"'):
        load_workflow(d.document({**d.each("m", "x", d.agent("a")), "items_path": "x"}))


@pytest.mark.parametrize(
    ("step", "path", "message"),
    [
        (a.Agent(label="a", instructions="Go.", out="Anny"), "", 'did you mean "Any"'),
        (a.Chain(steps=[{"node": "agnet"}]), "/steps/0", 'did you mean "agent"'),
        (a.Chain(steps=["plan"]), "/steps/0", "a node should be an object, not string"),
        (a.Chain(steps=[]), "", "steps should have at least 1 item"),
    ],
)
def test_a_fault_is_named_at_its_place(step, path, message):
    issue = refusal(step)
    assert issue.path == f"/root/steps/0{path}"
    assert message in issue.message


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"output": "Missing"}, '"Missing" is not in schemas'),
        ({"output": ("Any", "a", "b")}, "schemaId should be a valid string"),
        ({"output": None}, "schemaId should be a valid string"),
        ({"input": {"type": "object"}}, "schemaId should be a valid string"),
        ({"schemas": {"Any": "object"}}, "is not an object"),
        ({"schemas": {"Any": Answer(text="an instance")}}, "is an instance of Answer, not a type"),
        ({"steps": ANSWER}, "steps should be a valid list"),
        ({"steps": [Answer]}, "which is not JSON (at /root/steps/0)"),
        ({"name": ""}, "name should not be empty"),
    ],
)
def test_a_wrong_argument_is_refused_clearly(fields, message):
    assert message in refusal(d.agent("a"), **fields).message


def test_a_definition_without_end_is_refused():
    cycle = d.chain()
    cycle["steps"].append(cycle)
    assert "contains itself" in refusal(cycle).message
    doubled = d.agent("a")
    for _ in range(50):
        doubled = a.Chain(steps=[doubled, doubled])
    assert "more than 100,000 values" in refusal(doubled).message


def test_a_defined_workflow_survives_pickling():
    workflow = defined(ANSWER, output=(Answer, "answer"))
    copy = pickle.loads(pickle.dumps(workflow))
    assert copy.pin == workflow.pin
    assert copy.bindings.decode_output({"text": "x"}) == Answer(text="x")


def test_the_pin_does_not_depend_on_the_process(tmp_path):
    (tmp_path / "pinned.py").write_text(
        "from pydantic import BaseModel, create_model\n"
        "from agentrun_core.authoring import define_workflow\n"
        "class Tree(BaseModel):\n"
        "    'A docstring.'\n"
        "    children: list['Tree']\n"
        "    a: create_model('Leaf', x=int)\n"
        "    b: create_model('Leaf', y=str)\n"
        "def grow(a: int, b: int, c: int) -> Tree: ...\n"
        "print(define_workflow(name='t', output=Tree, steps=[grow]).pin)\n"
    )
    pins = {
        subprocess.check_output([sys.executable, *how], cwd=tmp_path, env={"PYTHONHASHSEED": seed})
        for how, seed in [(["pinned.py"], "1"), (["-OO", "-c", "import pinned"], "2")]
    }
    assert len(pins) == 1
