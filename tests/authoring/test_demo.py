import json
from importlib.resources import files

from agentrun_command.demo.research import Question, Report, research
from agentrun_core import load_workflow, run_workflow, validate_document
from agentrun_core.testing import scripted_host


def text(name):
    return (files("agentrun_command.demo") / name).read_text(encoding="utf-8")


QUESTION = Question.model_validate_json(text("input.json"))


def scripted(workflow, script):
    return run_workflow(workflow, QUESTION, scripted_host(workflow, json.loads(text(script))))


def test_the_shipped_document_is_what_its_source_writes():
    assert text("research.json") == research.to_json()


def test_it_draws_no_warning():
    assert validate_document(research.to_dict(), QUESTION).to_json() == {"ok": True}


def test_the_report_cites_what_the_findings_cite():
    result = scripted(research, "script.json")
    assert isinstance(result.output, Report)
    assert result.output.sources == [s for f in result.state["findings"] for s in f["sources"]]


def test_with_no_evidence_or_a_higher_threshold_it_stops_before_any_finding():
    stricter = load_workflow(json.loads(text("research.json").replace('"gte": 0.8', '"gte": 0.99')))
    for result in (
        scripted(research, "script-no-evidence.json"),
        scripted(stricter, "script.json"),
    ):
        assert result.escalation.kind == "no_evidence"
        assert result.usage.agent_calls == 1  # the plan
