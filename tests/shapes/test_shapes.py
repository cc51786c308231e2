"""Each example in examples/shapes runs, and keeps its shape's promise on both engines."""

import asyncio
import runpy
from dataclasses import replace
from types import SimpleNamespace

import pytest

from agentrun_core import (
    EffectOutcomeUnknownError,
    LimitExceededError,
    MemoryStore,
    Tool,
    ToolRefusedError,
    WorkflowError,
    WorkflowOutputInvalidError,
    run_workflow,
)
from support.effects import Events
from support.shared import REPOSITORY

SHAPES = REPOSITORY / "examples" / "shapes"
PRINTS = {
    "bounded_question": "level='high'",
    "rules_as_code": "refunded",
    "specialists": "parcel-19 is at the depot",
    "review_the_work": "published 465",
    "plan_then_act": "written=['notes.md']",
    "parallel_fan_out": "'D3', 'D4']]",
    "contracts": "A-17,12.50",
    "effects_at_the_edge": "message_id=",
}


def example(name):
    return SimpleNamespace(**runpy.run_path(str(SHAPES / f"{name}.py")))


@pytest.mark.parametrize("file", sorted(SHAPES.glob("*.py")), ids=lambda file: file.stem)
def test_an_example_runs_as_a_script(file, capsys):
    runpy.run_path(str(file), run_name="__main__")
    assert PRINTS[file.stem] in capsys.readouterr().out


def test_a_model_that_never_answers_is_asked_four_times_without_tools(run):
    shape, asked = example("bounded_question"), []

    def silent(request):
        asked.append((list(request.tools), list(request.state)))

    host = replace(shape.host, agent=silent, tools={"search": Tool(list, effect="read")})
    with pytest.raises(LimitExceededError, match=r"turns limit of 4.*Limits\(turns="):
        run(shape.workflow, shape.INPUT, host)
    assert asked == [([], ["ticket"])] * 4


def test_editing_a_threshold_changes_the_branch_with_no_model_call(run):
    shape = example("rules_as_code")
    results = [run(shape.refunds(limit), shape.INPUT, shape.host) for limit in (100, 50)]
    assert [result.output for result in results] == ["refunded", "queued"]
    assert [r.usage.agent_calls + r.usage.judge_calls for r in results] == [0, 0]


def test_one_specialist_has_neither_the_others_data_nor_its_tool(run):
    shape, seen, events = example("specialists"), {}, Events()

    async def prying(request):
        seen[request.label] = f"{request.system} {request.user} {request.previous}"
        if request.label == "shipping/look":
            with pytest.raises(ToolRefusedError):
                await request.tools["read_invoices"](subject="any")
        return await shape.scripted_model(request)

    run(shape.workflow, shape.INPUT, replace(shape.host, agent=prying), observers=[events])
    marker = shape.INPUT["account"]
    assert marker in seen["billing/look"]
    assert marker not in seen["shipping/look"]
    assert [refusal["tool"] for refusal in events.details("tool.refused")] == ["read_invoices"]


@pytest.mark.parametrize("reviewer", ["agrees", "differs", "never measures"])
def test_only_a_reviewer_who_measured_the_same_number_lets_it_be_published(run, reviewer):
    shape, published = example("review_the_work"), []

    async def model(request):
        if request.label == "review" and reviewer == "never measures":
            return {"total": 465, "approved": True}
        answer = await shape.scripted_model(request)
        if request.label == "review" and reviewer == "differs":
            answer["total"] += 1
        return answer

    tools = {**shape.host.tools, "publish": lambda total: published.append(total) or "done"}
    result = run(shape.workflow, shape.INPUT, replace(shape.host, agent=model, tools=tools))
    expected = ("complete", [465]) if reviewer == "agrees" else ("escalated", [])
    assert (result.status, published) == expected


def test_the_planners_write_is_refused_and_the_actors_is_not(run, tmp_path):
    shape, notes, before_acting = example("plan_then_act"), tmp_path / "notes.md", []
    notes.write_text("- Old note\n")

    async def hasty(request):
        if request.label == "plan":
            with pytest.raises(ToolRefusedError):
                await request.tools["write_file"](path="notes.md", text="overwritten")
        else:
            before_acting.append(notes.read_text())
        return await shape.scripted_model(request)

    run(shape.workflow, shape.INPUT, replace(shape.host, agent=hasty, workspace=tmp_path))
    assert before_acting == ["- Old note\n"]
    assert notes.read_text() == "- Old note\n- Note that the backups moved.\n"


def test_nested_maps_keep_their_order_with_a_peak_of_three_calls(run):
    shape, at_work, counts, full = example("parallel_fan_out"), set(), [], asyncio.Event()

    async def summarise(chapter):
        at_work.add(chapter)
        counts.append(len(at_work))
        if len(at_work) == 3:
            full.set()
        await full.wait()
        await asyncio.sleep(0.02 * (5 - int(chapter[1])))  # later chapters finish first
        at_work.remove(chapter)
        return chapter.upper()

    host = replace(shape.host, tools={"summarise": Tool(summarise, effect="read")})
    output = run(shape.workflow, shape.INPUT, host).output
    assert output == [[chapter.upper() for chapter in book] for book in shape.INPUT["library"]]
    assert max(counts) == 3


def test_a_bad_submission_is_repaired_in_a_second_call_that_names_the_path(run):
    shape, feedback = example("contracts"), []

    def model(request):
        feedback.append(" ".join(request.feedback))
        return shape.scripted_model(request)

    assert run(shape.workflow, shape.INPUT, replace(shape.host, agent=model)).output == "A-17,12.50"
    first, second = feedback
    assert first == ""
    assert "cents" in second


def test_a_submission_that_stays_bad_fails_before_any_later_step(run):
    shape, events = example("contracts"), Events()
    host = replace(shape.host, agent=lambda request: {"number": "A-17", "cents": "private"})
    with pytest.raises(WorkflowOutputInvalidError, match="after 2 repairs") as caught:
        run(shape.workflow, shape.INPUT, host, observers=[events])
    assert {event.label for event in events.all} == {"read"}
    assert "private" not in str(caught.value)


@pytest.fixture
def hanging():
    """The last shape, with a tool that commits and then never answers."""
    shape = example("effects_at_the_edge")
    shape.sent = []

    async def send(text):
        shape.sent.append(text)
        await asyncio.Event().wait()

    shape.workflow, shape.host = shape.replying(0.5), replace(shape.host, tools={"send": send})
    return shape


def test_a_write_that_hung_is_not_sent_again_by_a_resume(hanging):
    journal = MemoryStore()
    for message in ("did not answer", "sent by an earlier attempt"):
        with pytest.raises(EffectOutcomeUnknownError, match=f"(?s){message}.*agentrun reconcile"):
            run_workflow(
                hanging.workflow, hanging.INPUT, hanging.host, journal=journal, resume=True
            )
    assert len(hanging.sent) == 1


@pytest.mark.usefixtures("api")
def test_a_write_that_hung_is_not_sent_again_by_a_flow_retry(hanging):
    from agentrun_prefect import to_flow

    flow = to_flow(hanging.workflow, hanging.host, retries=1)
    with pytest.raises(WorkflowError, match=r"(?s)sent by an earlier attempt.*agentrun reconcile"):
        flow(input=hanging.INPUT)
    assert len(hanging.sent) == 1
