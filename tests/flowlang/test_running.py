import asyncio
from pathlib import Path

import pytest

from agentrun_core import Host, Limits, Observer, Tool, WorkflowError, read_result, run_workflow
from agentrun_flowlang import compile_flow
from support.flows import ask, program, run_source


@pytest.mark.parametrize(
    ("expression", "type", "value"),
    [
        ("10 - 2 - 3 * 4 / 8", "number", 6.5),
        ("true or false and false", "bool", True),
        ('len("é😀")', "number", 2),
        ("[{ a: [1], b: null } == { b: null, a: [1.0] }, [1] == [1, 1]]", "bool[]", [True, False]),
        ('[all([]), any([]), "2024-01" < "2024-02"]', "bool[]", [True, False, True]),
        ("false and 1 / 0 > 0", "bool", False),
        ("{ and: 1 or: 2 not: 3 return // a field\n : 4 }.return", "number", 4),
    ],
)
def test_expressions(expression, type, value):
    assert run_source(program(f"return {expression}", type)).output == value


@pytest.mark.parametrize(
    ("expression", "cause"),
    [("1 / input.n > 0", "division by zero"), ("1e308 * 10 > 0", "overflowed")],
)
def test_arithmetic_fails_where_javascript_would_go_on(expression, cause):
    with pytest.raises(WorkflowError, match=cause):
        run_source(program(f"return {expression}", "bool", "n: number"), {"n": 0})


def test_a_run_time_error_names_the_source_line(run):
    body = "stage check -> bool {\n  let ratio = 1 / input.n\n  return ratio > 1 } return check"
    workflow = compile_flow(program(body, "bool", "n: number"), "w.flow")
    with pytest.raises(WorkflowError, match=r'"check/ratio".*\(w\.flow:4:15\)') as caught:
        run(workflow, {"n": 0}, Host())
    assert caught.value.code == "code_transform_failed"


def test_an_escalation_names_the_source_line_also_when_read_from_the_journal(tmp_path):
    body = 'stage check -> bool {\n  require input.n > 0 else "Too few" return true } return check'
    workflow = compile_flow(program(body, "bool", "n: number"), "w.flow")
    stop = run_workflow(workflow, {"n": 0}, journal=tmp_path / "run.db").escalation
    assert str(stop) == 'Escalated at "check/require" (w.flow:4:3) as require: Too few'
    assert read_result(tmp_path / "run.db").escalation.source == "w.flow:4:3"


def test_an_agent_that_stays_invalid_ends_the_run(run):
    feedback = []
    source = program(f"return {ask('number')}", declarations="limits { repairs: 1 }")
    with pytest.raises(WorkflowError) as caught:
        run(compile_flow(source, "w.flow"), {}, Host(agent=lambda r: feedback.append(r.feedback)))
    assert (caught.value.code, caught.value.source) == ("output_invalid", "w.flow:3:8")
    assert list(map(bool, feedback)) == [False, True]


CLAIMED = program(
    f"""let work = {ask("Work")}
    return verify {{ pass when work.failures == 0 and len(work.notes) > 0 }}""",
    "Verification",
    declarations="type Work { passed: bool, failures: number, notes: text }",
)


def test_an_agent_that_claims_success_does_not_give_the_verdict():
    patches = []

    class Patches(Observer):
        def event(self, event):
            patches.extend(event.detail.values() if event.type == "code.patch" else ())

    claim = {"passed": True, "failures": 2, "notes": "All checks passed"}
    assert run_source(CLAIMED, observers=[Patches()], agent=lambda _: claim).output == {
        "passed": False
    }
    assert {"work.failures": 2} in patches
    with pytest.raises(WorkflowError, match="output_invalid"):
        run_source(CLAIMED, agent=lambda _: {**claim, "w_result": {"passed": True}})


def test_an_agent_sees_only_its_input_and_reading_costs_no_code_step():
    seen = []
    body = f"""
        stage a -> Box {{ return {ask("Box", "{ q: input.q, fixed: [1, null] }")} }}
        stage b after a -> number {{ let size = a.size return {ask("number", "{ size: size }")} }}
        return agent(bot) {{ task "Last" expect number }}"""
    source = program(body, fields="q: text, secret: text", declarations="type Box { size: number }")
    answers = iter([{"size": 3}, 4, 5])

    def agent(request):
        seen.append((request.label, request.profile, request.state))
        return next(answers)

    assert run_source(source, {"q": "why", "secret": "s"}, agent=agent).output == 5
    assert seen == [
        ("a/bot", "bot", {"q": "why", "fixed": [1, None]}),
        ("b/bot", "bot", {"size": 3}),
        ("bot", "bot", {}),
    ]
    assert '"code"' not in compile_flow(source).to_json()


def test_nested_fan_outs_keep_their_own_items_through_a_stage():
    body = """return parallel a in input.item {
        stage row -> number[] { return parallel b in input.item { return a * 10 + b } }
        return row }"""
    result = run_source(program(body, "number[][]", "item: number[]"), {"item": [1, 2]})
    assert result.output == [[11, 12], [21, 22]]


def test_parallel_stages_run_together():
    barrier = asyncio.Barrier(2)

    async def agent(_):
        return await asyncio.wait_for(barrier.wait(), 60)

    stage = f"-> number {{ return {ask('number')} }}"
    source = program(f"parallel {{ stage a {stage} stage b {stage} }} return a + b")
    assert run_source(source, agent=agent).output == 1


COUNTING = """let last = retry %d {
    let next = if previous == null { return { n: 1 } } else { return { n: previous.n + 1 } }
    return next
} until next.n == 3
return last.n"""


def test_retry_counts_every_attempt_and_escalates_when_they_run_out():
    assert run_source(program(COUNTING % 3)).output == 3
    result = run_source(program(COUNTING % 2))
    assert (result.status, result.escalation.kind, result.output) == ("escalated", "retry", None)


def test_an_inner_retry_starts_afresh_on_each_outer_attempt():
    seen = []
    body = f"""return retry 2 {{
        return retry 2 {{ return {ask("number", "{ last: previous }")} }} until previous != null
    }} until previous != null"""
    run_source(program(body), agent=lambda r: seen.append(r.state["last"]) or len(seen))
    assert seen == [None, 1, None, 3]


def test_require_escalates_and_a_waived_one_does_not_turn_null_into_zero():
    body = (
        'stage add -> number { require input.n != null else "No n" return input.n + 1 } return add'
    )
    source = program(body, fields="n: number?")
    assert run_source(source, {"n": 1}).output == 2
    stop = run_source(source, {"n": None}).escalation
    assert (stop.kind, stop.stage, stop.summary) == ("require", "add", "No n")
    with pytest.raises(WorkflowError, match="a required value is null"):
        run_source(source, {"n": None}, approve=lambda _: True)


def test_a_type_may_refer_to_itself():
    body = """return if input.next != null and input.next.n > 1 { return input.next }
        else { return input }"""
    source = program(body, "In", "n: number, next: In?")
    assert run_source(source, {"n": 1, "next": {"n": 2, "next": None}}).output["n"] == 2
    with pytest.raises(WorkflowError, match="input_invalid"):
        run_source(source, {"n": 1, "next": {"n": "2", "next": None}})


@pytest.mark.parametrize(
    ("grants", "tools", "written"),
    [
        ("", [], []),
        ('tools ["look", "save", "absent"]', ["look"], []),
        ('tools ["save"] write ["a.*"]', ["save"], ["a.md"]),
        ('tools ["save"] write ["**"]', ["save"], ["a.md", "b.md"]),
    ],
)
def test_an_agent_gets_what_both_the_source_and_the_host_allow(tmp_path, grants, tools, written):
    async def agent(request):
        if "save" in request.tools:
            calls = [request.tools["save"](path=path) for path in ("a.md", "b.md", "a.py")]
            await asyncio.gather(*calls, return_exceptions=True)
        return list(request.tools)

    result = run_source(
        program(f"return {ask('text[]', grants=grants)}", "text[]"),
        agent=agent,
        tools={
            "look": Tool(lambda: 1, effect="read"),
            "save": Tool(lambda path: Path(path).touch(), paths=["path"]),
        },
        write_paths=["*.md"],
        workspace=tmp_path,
    )
    assert result.output == tools
    assert sorted(path.name for path in tmp_path.iterdir()) == written


@pytest.mark.parametrize(("declared", "allowed"), [(2, 100), (100, 2)])
def test_the_lower_of_two_limits_holds(declared, allowed):
    calls = []
    body = f"return parallel x in [1, 2, 3] {{ return {ask('number')} }}"
    limits = f"limits {{ agent_calls: {declared}, concurrency: 1 }}"
    source = program(body, "number[]", declarations=limits)
    with pytest.raises(WorkflowError, match="agent_calls limit of 2"):
        run_source(source, agent=lambda r: calls.append(r) or 1, limits=Limits(agent_calls=allowed))
    assert len(calls) == 2


def test_an_unknown_profile_is_refused_before_any_agent_runs():
    calls = []
    body = f'let a = {ask("number")} return agent(other) {{ task "b" expect number }}'
    source = program(body, declarations='use agent "missing" as other')
    with pytest.raises(WorkflowError, match=r"(?s)host_unsupported.*missing"):
        run_source(source, profiles={"bot": calls.append})
    assert not calls
