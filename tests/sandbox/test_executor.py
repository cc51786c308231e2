import asyncio

import pytest

from agentrun_adapters import Executor
from agentrun_core import (
    AdmissionError,
    EffectFailure,
    EffectOutcomeUnknownError,
    Host,
    LimitExceededError,
    Limits,
    MemoryStore,
    Tool,
    WorkflowError,
    load_workflow,
    run_workflow,
)
from agentrun_core.sandbox.code import AT_ONCE
from support.documents import chain, code, document, each, parallel
from support.effects import Events, script

TWICE = {"attempts": 2, "backoff_s": 0}


def workflow_of(source, **fields):
    return load_workflow(
        document(script("script", source, **fields), output="Value", path="script")
    )


def reading(executor=None, limits=None, **tools):
    tools = {name: Tool(fn, effect="read") for name, fn in tools.items()}
    return Host(executor=executor or Executor(), tools=tools, limits=limits or Limits())


def writing(write, **tools):
    tools = {"write": write, **tools}
    return Host(executor=Executor(), tools=tools, default_tools=list(tools))


def test_a_script_gets_its_input_and_calls_tools(run):
    source = """
        const first = await tools.double({n: input.n});
        const rest = await Promise.all([1, 2].map(n => tools.double({n})));
        return {first, rest, text: input.text, names: Object.keys(tools)};  // and a comment"""
    text = '`${tools.double({n: 0})}`"; return 1 //'
    workflow = workflow_of(source, input={"n": "{n}", "text": "{text}"})
    result = run(workflow, {"n": 5, "text": text}, reading(double=lambda n: n * 2))
    assert result.output == {"first": 10, "rest": [2, 4], "text": text, "names": ["double"]}


def test_it_is_off_unless_the_host_grants_it():
    with pytest.raises(AdmissionError, match=r"Host\(executor=\.\.\.\)"):
        run_workflow(workflow_of("return 1"), {}, Host())


def test_a_write_tool_is_refused_unless_the_host_opts_in():
    written, events = [], Events()
    workflow = workflow_of("await tools.write({}); return 1")
    host = Host(executor=Executor(), tools={"write": lambda: written.append(1)})
    with pytest.raises(EffectFailure) as caught:
        run_workflow(workflow, {}, host, observers=[events])
    assert (caught.value.code, written) == ("effect_not_granted", [])
    assert events.details("tool.refused") == [{"tool": "write", "code": "effect_not_granted"}]
    run_workflow(workflow, {}, writing(lambda: written.append(1)))
    assert written == [1]


def test_a_script_can_catch_a_failed_read():
    source = "try { await tools.broken() } catch (error) { return error.code }"
    assert run_workflow(workflow_of(source), {}, reading(broken=lambda: 1 / 0)).output == (
        "adapter_failed"
    )


def failing_once(failure):
    failures = [failure]

    def tool():
        if failures:
            raise failures.pop()
        return "fine"

    return tool


def test_a_script_that_wrote_nothing_is_retried():
    host = reading(flaky=failing_once(EffectFailure("busy", retry_class="http_5xx")))
    assert run_workflow(workflow_of("return tools.flaky()", retry=TWICE), {}, host).output == "fine"


def test_a_script_that_wrote_nothing_runs_again_on_a_resume():
    host, journal = reading(flaky=failing_once(OSError("down"))), MemoryStore()
    workflow = workflow_of("return tools.flaky()")
    with pytest.raises(WorkflowError, match=r"adapter_failed.*down"):
        run_workflow(workflow, {}, host, journal=journal)
    assert run_workflow(workflow, {}, host, journal=journal, resume=True).output == "fine"


def test_a_script_that_wrote_is_neither_retried_nor_resumed():
    written, journal = [], MemoryStore()
    flaky = Tool(failing_once(EffectFailure("busy", retry_class="http_5xx")), effect="read")
    host = writing(lambda: written.append(1), flaky=flaky)
    workflow = workflow_of("await tools.write(); return tools.flaky()", retry=TWICE)
    with pytest.raises(EffectFailure, match="is not retried"):
        run_workflow(workflow, {}, host, journal=journal)
    with pytest.raises(EffectOutcomeUnknownError):
        run_workflow(workflow, {}, host, journal=journal, resume=True)
    assert written == [1]


def test_a_write_that_may_have_happened_ends_the_script_however_it_is_caught():
    sent = []
    source = "for (;;) try { return await tools.write() } catch {}"
    with pytest.raises(EffectOutcomeUnknownError):
        run_workflow(workflow_of(source), {}, writing(lambda: sent.append(1) or 1 / 0))
    assert sent == [1]


def test_calls_that_are_not_awaited_finish_before_the_step_does():
    written = []

    async def write(n):
        await asyncio.sleep(0.01)
        written.append(n)

    source = "for (let n = 0; n < 40; n++) tools.write({n}); return 'done'"
    assert run_workflow(workflow_of(source), {}, writing(write)).output == "done"
    assert sorted(written) == list(range(40))


def test_its_calls_count_against_the_runs_limit():
    calls = []
    host = reading(limits=Limits(tool_calls=4), ping=lambda: calls.append(1))
    with pytest.raises(LimitExceededError, match="tool_calls limit of 4"):
        run_workflow(workflow_of("for (;;) try { await tools.ping() } catch {} return 1"), {}, host)
    assert len(calls) == 3  # the script itself is the first


def test_a_large_integer_passes_from_tool_to_tool():
    host = reading(get=lambda: {"id": 2**64 + 1}, put=lambda row: str(row["id"]))
    source = "return tools.put({row: await tools.get()})"
    assert run_workflow(workflow_of(source), {}, host).output == str(2**64 + 1)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("for (;;); return 1", r"processor time.*Executor\(code_seconds="),
        ("for (;;) await 1; return 1", "processor time"),
        ("return new Array(1e9).fill(0)", r"memory.*Executor\(code_megabytes="),
        ("return new Promise(() => {})", "a promise that nothing will settle"),
        ("\nreturn input.a.b", r"property 'b' of undefined \(line 2"),
        ("return (", "SyntaxError"),
        ("return tools.ping('text')", "tools.ping takes one object of arguments"),
        ("try { new URL('x') } catch {} return 1", "URL is not available"),
    ],
)
def test_a_faulty_script_fails_clearly(source, message):
    host = reading(Executor(code_seconds=0.2, code_megabytes=16), ping=lambda: 1)
    with pytest.raises(EffectFailure, match=message):
        run_workflow(workflow_of(source), {}, host)


def test_the_deadline_ends_a_script_that_waits():
    async def hang():
        await asyncio.Event().wait()

    # On a loaded machine, the run can give up before the script has reported its timeout.
    with pytest.raises(WorkflowError, match=r"effect_timeout|effect_outcome_unknown"):
        run_workflow(workflow_of("return tools.hang()", deadline_s=0.3), {}, reading(hang=hang))


def test_scripts_that_wait_for_tools_do_not_hold_up_code_steps():
    count = AT_ONCE + 1
    waiting, released = asyncio.Barrier(count + 1), asyncio.Event()

    async def wait():
        await waiting.wait()
        await released.wait()

    async def meet():
        await waiting.wait()

    async def release():
        released.set()

    waiters = each("all", "items", script("wait", "return tools.wait()"), maxConcurrency=count)
    meanwhile = chain(
        script("meet", "return tools.meet()"),
        code("compute", "s => 6 * 7", as_="answer"),
        script("release", "return tools.release()"),
    )
    workflow = load_workflow(document(parallel("both", waiters, meanwhile)))
    host = reading(wait=wait, meet=meet, release=release)
    assert run_workflow(workflow, {"items": [0] * count}, host).state["answer"] == 42
