"""What a trace keeps to itself."""

import json

import pytest

from agentrun_core import WorkflowError, load_workflow, run_workflow
from agentrun_otel import Tracing
from support.traced import MARKER, SECRETIVE, secretive_host

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def run_secretly(memory, secret=MARKER, **options):
    observers = memory.observers(**options)
    with pytest.raises(WorkflowError, match="cannot use"):
        run_workflow(
            load_workflow(SECRETIVE), {"secret": secret}, secretive_host, observers=observers
        )
    assert len(memory.spans) == 5


@pytest.mark.parametrize("setting", [None, "false", "NO_CONTENT", "EVENT_ONLY"])
def test_no_content_is_exported_unless_it_is_asked_for(memory, monkeypatch, setting):
    if setting:
        monkeypatch.setenv(CAPTURE, setting)
    run_secretly(memory)
    assert MARKER.encode() not in memory.bytes


def test_code_overrules_the_variable(memory, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    run_secretly(memory, capture_content=False)
    assert MARKER.encode() not in memory.bytes


@pytest.mark.parametrize("setting", ["true", "SPAN_ONLY"])
def test_the_conventional_variable_captures_content(memory, monkeypatch, setting):
    monkeypatch.setenv(CAPTURE, setting)
    run_secretly(memory)

    for fetch in memory.spans.named("execute_tool fetch"):
        assert MARKER in fetch["gen_ai.tool.call.arguments"]
        assert fetch["gen_ai.tool.call.result"] == f"found {MARKER}"
    (message,) = json.loads(memory.spans.one("invoke_agent think")["gen_ai.output.messages"])
    assert f"found {MARKER}" in message["parts"][0]["content"]
    assert MARKER in memory.spans.one("execute_tool explode")["exception.message"]


def test_the_hook_sees_everything_that_is_captured(memory):
    def redact(part, value):
        return None if part == "error" else json.dumps(value).replace(MARKER, "[secret]")

    run_secretly(memory, capture_content=True, redact=redact)
    assert b"[secret]" in memory.bytes and MARKER.encode() not in memory.bytes
    assert b"cannot use" not in memory.bytes


def test_a_hook_that_fails_exports_and_logs_nothing_of_the_content(memory, caplog):
    def redact(part, value):
        raise RuntimeError(value)

    run_secretly(memory, capture_content=True, redact=redact)
    assert MARKER.encode() not in memory.bytes
    assert "RuntimeError" in caplog.text and MARKER not in caplog.text


def test_content_is_cut_between_characters_and_messages_stay_json(memory):
    run_secretly(memory, "é" * 500_000, capture_content=True, max_content_bytes=101)

    fetch = memory.spans.named("execute_tool fetch")[0]
    assert fetch["gen_ai.tool.call.result"] == "found " + "é" * 47
    assert fetch["agentrun.content_truncated"]
    assert json.loads(memory.spans.one("invoke_agent think")["gen_ai.input.messages"])
    assert len(memory.bytes) < 10_000


def test_a_cap_must_be_positive():
    with pytest.raises(ValueError, match="max_content_bytes"):
        Tracing(max_content_bytes=0)
