import json
import logging
import pickle

import pytest

from agentrun_adapters import Jev, ModelJudge, OpenAICompatible
from agentrun_core import AdmissionError, Host, Limits, WorkflowError, load_workflow, run_workflow
from support.documents import document, each, node
from support.providers import calls, says, submits

TRIAGE = {
    "type": "object",
    "properties": {
        "urgent": {"type": "boolean", "description": "Is it urgent?"},
        "team": {"type": "string", "enum": ["web", "db", "ops"], "description": "Whose is it?"},
        "harm": {"type": "integer", "criteria": ["none", "some", "much"], "description": "Harm?"},
    },
}
JEV_ANSWERS = {
    "urgent": {"type": "noul", "noul": 0.9},
    "team": {
        "type": "choice",
        "choice": "db",
        "probabilities": {"web": 0.2, "db": 0.6, "ops": 0.2},
        "confidence": 0.4,
    },
    "harm": {
        "type": "score",
        "score": 1.5,
        "legend": {"0": "none", "1": "some", "2": "much"},
        "probabilities": {"0": 0, "1": 0.5, "2": 0.5},
        "confidence": 0.25,
    },
}
MARKS = {
    "q1": 0.9,
    "q2": {"choice": "db", "probability": 0.6},
    "q3": {"level_0": 0, "level_1": 0.4, "level_2": 0.4},
}
PNG = b"\x89PNG\r\n\x1a\n" + bytes(32)


def triage_step(label="triage", **fields):
    defaults = {"state": {"ticket": "Disk full IMG"}, "out": "Triage", "as_": label}
    return node("judge", label, **{**defaults, **fields})


def triage(*steps, **fields):
    steps = steps or [triage_step(**fields)]
    return load_workflow(document(*steps, schemas={"Triage": TRIAGE}))


def failure(workflow, host):
    with pytest.raises(WorkflowError) as caught:
        run_workflow(workflow, {}, host)
    return caught.value


@pytest.fixture
def jev_key(monkeypatch, server):
    monkeypatch.setenv("TYPESAFE_API_KEY", "test-key")
    usage = {"input_tokens": 1_000_000, "output_tokens": 5}
    server.will({"model": "jev-1", "answers": JEV_ANSWERS, "usage": usage})


def test_jev_answers_every_type_of_question(run, server, jev_key):
    result = run(triage(), {}, Host(judge=Jev()))
    assert result.state["triage"] == {"urgent": True, "team": "db", "harm": 2}
    assert result.state["triage$answers"]["answers"] == JEV_ANSWERS
    assert result.usage.cost_usd == pytest.approx(0.042)
    [request] = server.requests
    assert (request.path, request.headers["Authorization"]) == ("/v1/systemone", "Bearer test-key")
    assert (request.body["model"], request.body["state"]) == (
        "jev-latest",
        {"ticket": "Disk full IMG"},
    )
    assert request.body["questions"]["team"]["criteria"] == {"web": None, "db": None, "ops": None}
    assert "Danger" not in str(request.headers)


def test_jev_without_usage_has_no_cost(server, jev_key):
    server.will({"answers": JEV_ANSWERS, "usage": {"input_tokens": None}})
    assert run_workflow(triage(), {}, Host(judge=Jev())).usage.cost_usd is None


def test_jevs_ranges_are_checked(server, jev_key):
    server.will({"answers": {**JEV_ANSWERS, "urgent": {"type": "noul", "noul": 1.2}}})
    assert failure(triage(), Host(judge=Jev())).reason == "noul_probability"


def test_jev_without_a_key_names_the_variable(server):
    error = failure(triage(), Host(judge=Jev()))
    assert (error.code, server.requests) == ("configuration", [])
    assert "TYPESAFE_API_KEY" in str(error)


def test_jev_keeps_state_and_keys_out_of_logs_and_pickles(jev_key, caplog):
    jev = Jev()
    with caplog.at_level(logging.DEBUG):
        run_workflow(triage(), {}, Host(judge=jev))
    assert "Disk full" not in caplog.text
    assert b"test-key" not in pickle.dumps(jev)
    assert "secret" not in repr(Jev(api_key="secret"))


def test_jev_sends_images_only_when_the_host_opts_in(server, jev_key, tmp_path):
    (tmp_path / "shot.png").write_bytes(PNG)
    workflow = triage(images={"IMG": "shot.png"})
    assert failure(workflow, Host(judge=Jev(), workspace=tmp_path)).code == "configuration"
    jev = Jev(images=True, long_context=True)
    run_workflow(workflow, {}, Host(providers={"jev": jev.as_provider()}, workspace=tmp_path))
    [request] = server.requests
    assert request.files[request.body["assets"]["IMG"]["part"]] == PNG
    assert request.headers["TypeSafe-Danger-Zone-Images"] == "true"
    assert request.headers["TypeSafe-Danger-Zone-Long-Context"] == "true"


def test_a_chat_model_answers_every_type_of_question(run, server, model):
    server.will(submits(MARKS))
    result = run(triage(), {}, Host(judge=ModelJudge(model)))
    assert result.state["triage"] == {"urgent": True, "team": "db", "harm": 2}
    assert result.state["triage$answers"]["confidence"] == {
        "urgent": 0.8,
        "team": 0.4,
        "harm": 0.25,
    }
    assert (result.usage.input_tokens, result.usage.judge_calls) == (100, 1)
    *system, user = server.requests[0].body["messages"]
    assert "Whose is it?" in json.dumps(system) and "Disk full" not in json.dumps(system)
    assert json.loads(user["content"]) == {"ticket": "Disk full IMG"}


@pytest.mark.parametrize(
    "reply",
    [
        submits({**MARKS, "q1": 90}),
        submits({"q1": 0.5}),
        submits({**MARKS, "q3": {"level_0": 0, "level_1": 0, "level_2": 0}}),
        says("It is urgent."),
        calls("search"),
    ],
)
def test_a_chat_models_bad_answer_is_not_asked_for_again(server, model, reply):
    server.will(reply)
    assert failure(triage(), Host(judge=ModelJudge(model))).code == "invalid_response"
    assert len(server.requests) == 1


def test_bad_answers_still_count_against_the_runs_tokens(server, model):
    server.will(says("It is urgent."))
    collecting = {"onItemFailure": "collect", "failedAs": "failed", "maxConcurrency": 1}
    workflow = triage(each("all", "ns", triage_step(), **collecting))
    with pytest.raises(WorkflowError, match="tokens limit"):
        run_workflow(
            workflow, {"ns": [1, 2, 3]}, Host(judge=ModelJudge(model), limits=Limits(tokens=200))
        )
    assert len(server.requests) == 2


def test_a_chat_model_is_shown_images(server, model, tmp_path):
    (tmp_path / "shot.png").write_bytes(PNG)
    server.will(submits(MARKS))
    host = Host(providers={"chat": ModelJudge(model).as_provider(images=True)}, workspace=tmp_path)
    run_workflow(triage(images={"IMG": "shot.png"}), {}, host)
    assert "data:image/png;base64," in server.requests[0].text


def test_documents_choose_among_providers_and_only_the_hosts_models(server, model, jev_key):
    large = OpenAICompatible("large", base_url=server.url)
    judge = ModelJudge(model, models={"careful": large})
    host = Host(providers={"jev": Jev().as_provider(), "chat": judge.as_provider()})
    server.will({"answers": JEV_ANSWERS}, submits(MARKS))
    steps = [triage_step("a", model="jev-2"), triage_step("b", provider="chat", model="careful")]
    run_workflow(triage(*steps), {}, host)
    assert [request.body["model"] for request in server.requests] == ["jev-2", "large"]
    assert isinstance(failure(triage(provider="chat", model="other"), host), AdmissionError)
    assert failure(triage(model="other"), Host(judge=judge)).code == "configuration"
