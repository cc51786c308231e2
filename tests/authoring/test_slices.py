import json
from importlib.resources import files

import pytest
from pydantic import BaseModel

from agentrun_command.main import main
from agentrun_core import (
    AdmissionError,
    Host,
    JournalError,
    Slice,
    WorkflowError,
    WorkflowStateError,
    current_call,
    load_workflow,
    run_workflow,
)
from agentrun_core.authoring import define_workflow
from support import documents as d

STRICT = {"type": "object", "required": ["never"]}
WORKFLOW = load_workflow(
    d.document(
        d.agent("plan"),
        d.call("fetch-all"),
        d.call("fetch", args={"query": "{plan.query}"}),
        d.gate("stop", d.is_true("halt")),
        d.call("publish"),
        schemas={"Strict": STRICT},
        input="Strict",
        output="Strict",
    )
)
SEED = {"plan": {"query": "q"}}


def where(**arguments):
    return {"path": current_call().execution_path, **arguments}


HOST = Host(tools=dict.fromkeys(["fetch-all", "fetch", "publish"], where))


def sliced(*part, input=None, host=HOST, **options):
    return run_workflow(WORKFLOW, input or {}, host, slice=Slice(*part), **options)


def test_one_step_runs_at_its_own_path_with_no_input_or_output_check(run):
    given = {"plan": "replaced by the seed", "kept": 1}
    result = run(WORKFLOW, given, HOST, slice=Slice("fetch", seed=SEED))
    assert result.state == {"kept": 1, **SEED, "fetch": {"path": "/root/steps/2", "query": "q"}}
    assert (result.status, result.output) == ("complete", None)
    assert result.focus == {"from": "fetch", "to": "fetch"}


def test_both_ends_are_included_and_may_be_prefixes():
    result = sliced("fe", "pub", SEED)
    assert list(result.state) == ["plan", "fetch-all", "fetch", "publish"]
    assert result.to_json()["focus"] == {"from": "fetch-all", "to": "publish"}


def test_a_gate_inside_a_slice_escalates():
    result = sliced("stop", "publish", {"halt": True})
    assert (result.status, result.escalation.label) == ("escalated", "stop")
    assert "publish" not in result.state


def test_only_the_steps_of_the_slice_need_a_host():
    assert sliced("stop", host=Host()).status == "complete"
    with pytest.raises(AdmissionError, match="publish"):
        sliced("stop", "publish", host=Host())


def test_a_missing_seed_is_named():
    with pytest.raises(WorkflowStateError, match=r"plan\.query"):
        sliced("fetch")


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (("pubilsh",), 'did you mean "publish"'),
        (("publish", "fetch"), '"fetch" comes before "publish"'),
        (("stop", None, ["not", "an", "object"]), "should be an object"),
    ],
)
def test_a_wrong_slice_is_refused(part, message):
    with pytest.raises(WorkflowError, match=message):
        sliced(*part)


def test_a_root_that_is_not_a_chain_is_its_only_step():
    workflow = load_workflow({**d.document(), "root": d.call("publish")})
    assert run_workflow(workflow, {}, HOST, slice=Slice("pub")).state["publish"]["path"] == "/root"


def test_a_journal_does_not_resume_as_another_slice(tmp_path):
    sliced("fetch-all", journal=tmp_path / "run.db")
    with pytest.raises(JournalError, match="slice changed"):
        sliced("publish", journal=tmp_path / "run.db", resume=True)


def test_a_seed_may_hold_models_and_a_typed_output_is_not_decoded():
    class Plan(BaseModel):
        query: str

    def fetch(plan: Plan) -> str:
        return plan.query

    workflow = define_workflow(name="t", output=Plan, steps=[d.agent("plan", out=Plan), fetch])
    result = run_workflow(workflow, {}, slice=Slice("fetch", seed={"plan": Plan(query="q")}))
    assert (result.state["fetch"], result.output) == ("q", None)


def test_the_run_command_takes_a_slice(tmp_path, capsys):
    demo, seed = files("agentrun_command.demo"), tmp_path / "seed.json"
    seed.write_text(json.dumps({"plan": {"subquestions": ["Only this?"]}}))
    arguments = [demo / "research.json", demo / "input.json", "--script", demo / "script.json"]
    arguments += ["--from", "res", "--to", "write", "--seed", seed, "--engine", "local", "--json"]
    assert main(["run", *map(str, arguments)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["focus"] == {"from": "research", "to": "write-report"}
    assert len(result["state"]["findings"]) == 1
