import json
import runpy
from importlib.resources import files

import pytest

from agentrun_core import load_workflow
from support.providers import submits
from support.shared import REPOSITORY

EXAMPLE = REPOSITORY / "examples/research"
LABELS = json.loads((EXAMPLE / "labels.json").read_text())["passages"]
BY_KIND = {"supporting": 0.97, "contrary": 0.85, "qualified": 0.65, "topical": 0.55}


@pytest.fixture
def evaluate():
    return runpy.run_path(str(EXAMPLE / "evaluate.py"))["main"]


def jev_answers(probability_of):
    def reply(body):
        texts = [entry["item"]["text"] for entry in body["state"]["items"]]
        answers = [{"type": "noul", "noul": probability_of(text)} for text in texts]
        return {"answers": dict(zip(body["questions"], answers, strict=True))}

    return reply


def test_the_evaluation_reports_precision_and_recall(evaluate, server, monkeypatch, capsys):
    monkeypatch.setenv("TYPESAFE_API_KEY", "test-key")
    kinds = {passage["text"]: passage["kind"] for passage in LABELS}
    server.will(jev_answers(lambda text: BY_KIND.get(kinds[text], 0.2)))
    evaluate(jev=True)
    printed = capsys.readouterr().out
    rows = {line.split()[0]: line.split()[1:] for line in printed.splitlines()}
    assert rows["0.10"][:3] == ["30", "0.60", "1.00"]
    assert rows["0.50"][:3] == ["24", "0.75", "1.00"]
    assert rows["0.80"] == ["12", "1.00", "0.67", "6", "0", "0", "6", "0"]
    assert "model-labelled" in printed
    assert len(server.requests) == 3
    assert not any("relevant" in r.text or "topical" in r.text for r in server.requests)


def test_the_evaluation_takes_a_chat_model_and_other_labels(evaluate, server, tmp_path, capsys):
    file = tmp_path / "labels.json"
    file.write_text(json.dumps({"passages": [{"question": "Q", "text": "T", "relevant": True}]}))
    server.will(submits({"q1": 0.5}))
    evaluate(file, model="openai:local", base_url=server.url)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["0.50", "1", "1.00", "1.00", "1"] in rows
    assert ["0.60", "0", "-", "0.00", "0"] in rows
    file.write_text(json.dumps({"passages": [{"question": "Q", "text": "T"}]}))
    with pytest.raises(SystemExit, match="/passages/0/relevant"):
        evaluate(file, jev=True)


@pytest.mark.parametrize("judge", ["jev", "chat"])
def test_the_walkthroughs_host_runs_the_research_workflow(run, server, monkeypatch, judge):
    def reply(body):
        if "questions" in body:
            return jev_answers(lambda text: 0.1 if "Migrate" in text else 0.9)(body)
        fields = body["tools"][0]["function"]["parameters"]["properties"]
        shown = json.loads(body["messages"][-1]["content"])
        if "q1" in fields:
            texts = [entry["item"]["text"] for entry in shown["items"]]
            value = {q: 0.1 if "Migrate" in t else 0.9 for q, t in zip(fields, texts, strict=True)}
        elif "subquestions" in fields:
            value = {"subquestions": ["What would the move cost?"]}
        elif "answer" in fields:
            value = {"answer": "Little.", "sources": [p["id"] for p in shown["passages"]]}
        else:
            sources = shown["findings"][0]["sources"]
            value = {"recommendation": "Move.", "reasons": [], "sources": sources}
        return submits(value)(body)

    server.will(reply)
    monkeypatch.setenv("RESEARCH_MODEL", "openai-chat:local")
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    monkeypatch.setenv("TYPESAFE_API_KEY", "test-key" if judge == "jev" else "")
    host = runpy.run_path(str(EXAMPLE / "research_host.py"))["host"]()
    workflow = load_workflow(files("agentrun_command.demo") / "research.json")
    sources = run(workflow, {"question": "Should we move?"}, host).output["sources"]
    assert sources[0] == "trial-1" and "trial-2" not in sources
    assert any("Migrate" in request.text for request in server.requests)
    assert ("/v1/systemone" in [request.path for request in server.requests]) == (judge == "jev")
