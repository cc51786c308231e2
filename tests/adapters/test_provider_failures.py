"""Each adapter classifies a failure alike, and re-sends only what cannot have been paid for."""

from dataclasses import dataclass
from typing import Any

import pytest

from agentrun_adapters import Jev, ModelAgent, ModelJudge, OpenAICompatible
from agentrun_core import Host, WorkflowError, load_workflow, run_workflow
from support.documents import agent, document, node
from support.providers import CUT, HANG, ClosedPort, Reply, completion, says, submits

ASKING = node("judge", "check", state={"text": "x"}, out="YesNo", as_="check")


@dataclass
class Subject:
    name: str
    success: Any
    refusal: Any
    empties: list

    @property
    def lost(self):
        return "outcome_unknown" if self.name == "agent" else "decision_interrupted"

    def outcome(self, url, **options):
        """`complete`, the kind of escalation, or the code of the error."""
        model = OpenAICompatible("local", base_url=url)
        host = {
            "agent": Host(agent=ModelAgent(model, **options)),
            "chat judge": Host(judge=ModelJudge(model, **options)),
            "jev": Host(judge=Jev(api_key="test-key", base_url=url, **options)),
        }[self.name]
        step = agent("answer") if self.name == "agent" else ASKING
        try:
            result = run_workflow(load_workflow(document(step)), {}, host)
        except WorkflowError as error:
            return error.code
        return result.escalation.kind if result.escalation else result.status


CHAT_REFUSAL = completion({"refusal": "I cannot help with that."})
CHAT_EMPTIES = [says(""), completion({}), {**says(""), "choices": []}, Reply(200, b""), {}]
SUBJECTS = [
    Subject("agent", submits({}), CHAT_REFUSAL, CHAT_EMPTIES),
    Subject("chat judge", submits({"q1": 0.9}), CHAT_REFUSAL, CHAT_EMPTIES),
    Subject(
        "jev",
        {"answers": {"ok": {"type": "noul", "noul": 0.9}}},
        {"answers": {"ok": {"type": "refusal"}}},
        [Reply(200, b""), {}, {"answers": {}}, Reply(200, b"<html>")],
    ),
]

pytestmark = pytest.mark.parametrize("subject", SUBJECTS, ids=lambda subject: subject.name)


@pytest.mark.parametrize(
    ("status", "code"),
    [
        (400, "invalid_request"),
        (401, "auth"),
        (403, "auth"),
        (404, "http"),
        (422, "invalid_request"),
        (429, "rate_limited"),
    ],
)
def test_a_rejection_is_sent_once(server, subject, status, code):
    server.will(Reply(status), subject.success)
    assert (subject.outcome(server.url), len(server.requests)) == (code, 1)


@pytest.mark.parametrize(
    "reply",
    [Reply(408), Reply(500), Reply(503, headers={"Retry-After": 0}), CUT],
    ids=["408", "500", "503", "cut"],
)
def test_what_may_have_been_paid_for_is_sent_once(server, subject, reply):
    server.will(reply, subject.success)
    assert (subject.outcome(server.url), len(server.requests)) == (subject.lost, 1)


def test_silence_is_sent_once(server, subject):
    server.will(HANG, subject.success)
    assert (subject.outcome(server.url, timeout_s=1), len(server.requests)) == (subject.lost, 1)


def test_retry_after_is_honoured_aloud(server, subject, caplog):
    server.will(Reply(429, headers={"Retry-After": 1}), subject.success)
    assert (subject.outcome(server.url), len(server.requests)) == ("complete", 2)
    assert "sending it again in 1 s" in caplog.text


@pytest.mark.parametrize(("seconds", "requests"), [(0, 3), (3600, 1)])
def test_retry_after_has_bounds(server, subject, seconds, requests):
    server.will(Reply(429, headers={"Retry-After": seconds}))
    assert (subject.outcome(server.url), len(server.requests)) == ("rate_limited", requests)


def test_a_request_that_never_connected_is_tried_three_times(subject, caplog):
    with ClosedPort() as url:
        assert subject.outcome(url) == "connection"
    assert caplog.text.count("sending it again") == 2


def test_a_refusal(server, subject):
    server.will(subject.refusal, subject.success)
    expected = "invalid_response" if subject.name == "agent" else "decision_refused"
    assert (subject.outcome(server.url), len(server.requests)) == (expected, 1)


def test_an_empty_reply_is_invalid_and_sent_once(server, subject):
    for sent, empty in enumerate(subject.empties, 1):
        server.will(empty, subject.success)
        assert (subject.outcome(server.url), len(server.requests)) == ("invalid_response", sent)
