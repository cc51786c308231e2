"""Generative steps: the request, null repair, schema repair and `verify`."""

import asyncio
import json
from contextlib import suppress

import pytest

from agentrun_core import (
    AdmissionError,
    Host,
    Limits,
    Policy,
    Tool,
    WorkflowError,
    WorkflowVerificationError,
    load_workflow,
    run_workflow,
)
from support.documents import agent, call, document, node, parallel, report

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
NULLABLE = {"type": ["string", "null"]}


class Replies:
    """An agent that gives these submissions in turn, and then the last one again."""

    def __init__(self, *submissions):
        self.submissions, self.requests = submissions, []

    async def __call__(self, request):
        self.requests.append(request)
        return self.submissions[min(len(self.requests), len(self.submissions)) - 1]


def run_steps(*steps, out=COUNT, schemas=None, input=None, **host):
    workflow = load_workflow(document(*steps, schemas={"Out": out, **(schemas or {})}))
    return run_workflow(workflow, input or {}, Host(**host))


def submitted(value, schema, **options):
    return run_steps(agent("a", out="Out"), out=schema, agent=Replies(value), **options).state["a"]


def fields(**properties):
    return {"type": "object", "properties": properties}


def test_the_request_carries_the_nodes_settings_and_its_own_copy_of_state():
    def meddle(request):
        seen.append(request)
        request.state["topic"].append("changed")
        return {}

    seen = []
    settings = {"effort": "low", "thinking": "high", "tier": "fast", "max_turns": 3}
    step = agent("a", instructions="On {topic}.", state={"topic": "{topic}"}, **settings)
    result = run_steps(step, input={"topic": ["é", 1.0], "hidden": 1}, agent=meddle)
    [request] = seen
    assert {name: getattr(request, name) for name in settings} == settings
    assert (request.kind, request.context, request.feedback) == ("agent", "fresh", [])
    assert request.system == ["On {topic}."]
    assert request.user == '{"topic":["é",1]}'
    assert result.state["topic"] == ["é", 1]


def test_the_whole_state_is_shown_without_references():
    replies = Replies({})
    context = {"references": "long", "references_parsed": [], "kept": 1}
    result = run_steps(agent("a"), input={"context": context}, agent=replies)
    assert json.loads(replies.requests[0].user) == {"context": {"kept": 1}}
    assert result.state["context"] == context


SOP = """# Manual
### Tone
Not this.
## Tone  \r
Be brief.
## ROLE: Editor
Edit.
## Checklist
Commas.
## APPENDIX A
Tables.
"""


@pytest.mark.parametrize(
    ("sections", "text"),
    [
        ("Tone", "## Tone  \r\nBe brief."),
        ("ROLE: Editor", "## ROLE: Editor\nEdit.\n## Checklist\nCommas."),
        (["APPENDIX A", "Checklist"], "## APPENDIX A\nTables.\n\n## Checklist\nCommas."),
    ],
)
def test_system_text_is_sop_skill_instructions_and_policy(sections, text):
    replies, policy = Replies({}), Policy(system_blocks=lambda _: ["", "Policy."])
    run_steps(
        agent("a", sopSection=sections), agent=replies, sop=SOP, skill="Skill.", policy=policy
    )
    assert replies.requests[0].system == [text, "Skill.", "Do it.", "Policy."]


@pytest.mark.parametrize("sop", ["", SOP])
def test_a_missing_sop_section_stops_the_run_before_it_starts(sop):
    replies = Replies({})
    with pytest.raises(AdmissionError, match="## tone"):
        run_steps(agent("a"), agent("b", sopSection="tone"), agent=replies, sop=sop)
    assert replies.requests == []


@pytest.mark.parametrize(
    ("rule", "given", "expected"),
    [
        (NULLABLE, " N/A ", None),
        (NULLABLE, "nil", "nil"),
        ({"type": "string"}, "none", "none"),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "NULL", None),
        ({**NULLABLE, "enum": ["none", None]}, "none", "none"),
        ({**NULLABLE, "enum": ["none", None]}, "None", None),
        ({"anyOf": [{"$ref": "#/definitions/Word"}, {"type": "null"}]}, "none", "none"),
        ({"type": "array", "items": NULLABLE}, ["none"], ["none"]),
        ({"type": "array", "items": fields(y=NULLABLE)}, [{"y": "none"}], [{"y": None}]),
        ({"anyOf": [fields(y=NULLABLE), {"type": "null"}]}, {"y": "none"}, {"y": None}),
    ],
)
def test_null_repair(rule, given, expected):
    schemas = {"Word": {"const": "none"}}
    assert submitted({"x": given}, fields(x=rule), schemas=schemas) == {"x": expected}


def test_null_repair_goes_six_levels_down():
    schema = fields(x=NULLABLE, next={"$ref": "#/definitions/Out"})
    value = {"x": "none"}
    for _ in range(8):
        value = {"x": "none", "next": value}
    value, levels = submitted(value, schema), []
    while value:
        levels.append(value["x"])
        value = value.get("next")
    assert levels == [None] * 7 + ["none"] * 2


def test_only_undeclared_top_level_keys_are_dropped():
    value = {"x": {"deep": 1}, "extra": 2}
    assert submitted(value, fields(x=fields(y={}))) == {"x": {"deep": 1}}
    assert submitted(value, {"type": "object"}) == value


@pytest.mark.parametrize("text", ["Too short.", " " * 40])
def test_a_report_needs_substance(text):
    with pytest.raises(WorkflowError, match="report_markdown"):
        run_steps(report(), agent=Replies({"report_markdown": text}))


@pytest.mark.parametrize("bad", [{"n": "three"}, {"n": float("nan")}, object(), None])
def test_a_bad_submission_goes_back_with_its_problems(bad):
    replies = Replies(bad, {"n": 3})
    assert run_steps(agent("a", out="Out"), agent=replies).state["a"] == {"n": 3}
    assert [bool(request.feedback) for request in replies.requests] == [False, True]


@pytest.mark.parametrize("repairs", [0, 2])
def test_repairs_run_out_before_any_later_step_and_quote_no_data(repairs):
    replies, later = Replies({"n": ["s3cret"] * 20}), []
    out = fields(n={"type": "array", "items": {"type": "integer"}})
    host = {"tools": {"later": lambda: later.append(1)}, "limits": Limits(repairs=repairs)}
    with pytest.raises(WorkflowError) as caught:
        run_steps(agent("a", out="Out"), call("later"), out=out, agent=replies, **host)
    assert (caught.value.code, len(caught.value.problems)) == ("output_invalid", 8)
    assert "s3cret" not in str(caught.value)
    assert (len(replies.requests), later) == (repairs + 1, [])


def test_a_fresh_repair_gets_no_write_tools_once_the_step_has_written():
    async def write_then_botch(request):
        offered.append(sorted(request.tools))
        if request.feedback:
            return {"n": 1}
        await request.tools["save"]()
        return {}

    offered, tools = [], {"save": lambda: None, "look": Tool(lambda: None, "read")}
    run_steps(agent("a", out="Out", tools=["save", "look"]), agent=write_then_botch, tools=tools)
    assert offered == [["look", "save"], ["look"]]


def test_an_agent_cannot_outlast_its_repairs_by_catching_the_error():
    async def stubborn(request):
        for _ in range(5):
            with suppress(WorkflowError):
                await request.review({})
        return {"n": 1}

    with pytest.raises(WorkflowError, match="after 2 repairs"):
        run_steps(agent("a", out="Out"), agent=stubborn)


def test_a_siblings_failure_is_reported_when_an_agent_calls_tools_in_a_task_group():
    async def answer(request):
        if request.label == "failing":
            raise RuntimeError("the real cause")
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(60)
        async with asyncio.TaskGroup() as group:
            group.create_task(request.tools["look"]())

    both = parallel("both", agent("looking"), agent("failing"))
    with pytest.raises(WorkflowError, match="the real cause"):
        run_steps(both, agent=answer, tools={"look": Tool(lambda: None, "read")})


CHECKS = fields(
    name={"type": "boolean", "description": "Is the name right?"},
    complete={"type": "boolean", "description": "Is it complete?"},
)


def verified(answering, *probabilities, **verify):
    """Each drive gets the next pair of probabilities, for `name` and `complete`."""

    def judge(request):
        pair = probabilities[len(asked)]
        asked.append(request)
        answers = [{"type": "noul", "noul": p} for p in pair]
        return {"answers": dict(zip(request.questions, answers, strict=True))}

    asked = []
    step = node("extract", "a", instructions="Go.", out="Out", verify={"out": "Checks", **verify})
    options = {"out": fields(name={}, note=NULLABLE), "schemas": {"Checks": CHECKS}}
    result = run_steps(step, input={"page": "P"}, agent=answering, judge=judge, **options)
    return result.state, asked


def reviewing(*candidates, final=None):
    async def answer(request):
        for candidate in candidates:
            reviews.append(await request.review(candidate))
        return final or candidates[-1]

    reviews = answer.reviews = []
    return answer


def test_a_drive_sees_the_repaired_candidate_and_is_recorded():
    shown = {"page": "{page}", "name": "{submission.name}"}
    state, [request] = verified(Replies({"name": "A", "note": "none"}), (0.3, 0.5), state=shown)
    assert (request.kind, request.label) == ("judge", "a (verify)")
    assert request.state == {"page": "P", "name": "A", "submission": {"name": "A", "note": None}}
    [drive] = state["a$verify"]["drives"]
    assert state["a$verify"]["answers"] == drive.pop("sidecar")["answers"]
    assert drive == {"drive": 1, "doubted": [], "unmet": [], "accepted": True}


@pytest.mark.parametrize("unfilled", [None, False, [], " ", "Not Found ", "-", "unknown"])
def test_an_unfilled_value_is_not_judged(unfilled):
    assert verified(Replies({"name": unfilled}), (0, 1))[0]["a"] == {"name": unfilled}


@pytest.mark.parametrize(
    ("submission", "probabilities", "verify", "doubted", "unmet"),
    [
        ({"name": "A"}, (0.29, 0.49), {}, ["name"], ["complete"]),
        ({"name": 0}, (0, 1), {}, ["name"], []),
        ({"name": {}}, (0, 1), {}, ["name"], []),
        ({"name": "A"}, (0.7, 1), {"override": {"below": 0.8}}, ["name"], []),
        ({}, (0.4, 1), {}, [], ["name"]),
    ],
)
def test_a_closing_drive_that_rejects_fails_the_step(
    submission, probabilities, verify, doubted, unmet
):
    with pytest.raises(WorkflowVerificationError) as caught:
        verified(Replies(submission), probabilities, **verify)
    [drive] = caught.value.drives
    assert (caught.value.candidate, drive["doubted"], drive["unmet"]) == (
        submission,
        doubted,
        unmet,
    )


def test_review_tells_the_agent_and_an_accepted_value_is_not_judged_twice():
    answer = reviewing({"name": "A"}, {"name": "B"})
    state, asked = verified(answer, (0, 1), (1, 1))
    assert [review.accepted for review in answer.reviews] == [False, True]
    assert "Is the name right?" in answer.reviews[0].message
    assert (state["a"], len(asked)) == ({"name": "B"}, 2)


def test_a_value_that_changed_after_its_review_needs_another_drive():
    assert len(verified(reviewing({"name": "A"}, final={"name": "B"}), (1, 1), (1, 1))[1]) == 2
    with pytest.raises(WorkflowVerificationError, match="changed after the last drive"):
        verified(reviewing({"name": "A"}, final={"name": "B"}), (1, 1), maxDrives=1)


def test_the_last_drives_rejection_ends_the_conversation():
    answer = reviewing({"name": "A"}, {"name": "B"}, {"name": "C"})
    with pytest.raises(WorkflowVerificationError) as caught:
        verified(answer, (0, 1), (0, 1))
    assert (caught.value.candidate, len(answer.reviews)) == ({"name": "B"}, 1)
