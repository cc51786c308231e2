import asyncio
import json
import pickle
from typing import Annotated

import cloudpickle
import pytest
from pydantic import Field
from pydantic_ai import Agent

from agentrun_adapters import ModelAgent, OpenAICompatible, Price
from agentrun_core import (
    EffectFailure,
    Host,
    Limits,
    Tool,
    WorkflowError,
    arun_workflow,
    load_workflow,
    run_workflow,
)
from support.documents import agent, document, each, parallel, report
from support.providers import calls, says, submits

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


pytestmark = pytest.mark.filterwarnings("ignore::pydantic_ai.exceptions.DeprecatedModelWarning")


def counting(schema=COUNT, schemas=None, **fields):
    step = agent("count", out="Out", **fields)
    schemas = {"Out": schema, **(schemas or {})}
    return load_workflow(document(step, schemas=schemas, output="Value", path="count"))


def failure(workflow, host):
    with pytest.raises(WorkflowError) as caught:
        run_workflow(workflow, {}, host)
    return caught.value


def last_message(request):
    return request.body["messages"][-1]["content"]


def tool_names(request):
    return [tool["function"]["name"] for tool in request.body.get("tools", ())]


def test_a_step_sends_its_instructions_state_and_schema(run, server, model):
    server.will(submits({"n": 3}))
    result = run(counting(), {"text": "a b c"}, Host(agent=ModelAgent(model), skill="Be exact."))
    assert result.output == {"n": 3}
    [request] = server.requests
    assert request.path == "/v1/chat/completions"
    assert request.body["messages"][0]["content"].startswith("Be exact.\n\nDo it.")
    assert last_message(request) == '{"text":"a b c"}'
    sent = request.body["response_format"]["json_schema"]["schema"]
    assert sent["properties"] == COUNT["properties"]
    assert (result.usage.input_tokens, result.usage.output_tokens) == (100, 10)
    assert result.usage.cost_usd is None


@pytest.mark.parametrize("output", ["auto", "tool", "native", "prompted"])
def test_repair_stays_in_one_conversation(server, model, output):
    server.will(submits({"n": "three"}), submits({"n": 3}))
    result = run_workflow(counting(), {}, Host(agent=ModelAgent(model, output=output)))
    assert result.output == {"n": 3}
    assert result.usage.agent_calls == 1
    first, second = server.requests
    assert "integer" in first.text
    assert "three" in second.text
    assert "/properties/n/type" in last_message(second)


@pytest.mark.parametrize("output", ["tool", "native"])
@pytest.mark.parametrize("reply", [submits({"n": "three"}), says("Three!"), says("[3]")])
def test_repairs_are_bounded_by_the_hosts_limit(server, model, reply, output):
    server.will(reply)
    host = Host(agent=ModelAgent(model, output=output), limits=Limits(repairs=1))
    assert failure(counting(), host).code == "output_invalid"
    assert len(server.requests) == 2


def test_verify_feedback_stays_in_one_conversation(server, model):
    def judge(request):
        p = 0.9 if request.state["submission"] == {"n": 3} else 0.1
        return {"answers": {"ok": {"type": "noul", "noul": p}}}

    server.will(submits({"n": 2}), submits({"n": 3}))
    host = Host(agent=ModelAgent(model), judge=judge, limits=Limits(concurrency=1))
    result = run_workflow(counting(verify={"out": "YesNo"}), {}, host)
    assert [drive["accepted"] for drive in result.state["count$verify"]["drives"]] == [False, True]
    assert "ok is unmet: Is it fine?" in last_message(server.requests[1])
    assert (result.usage.agent_calls, result.usage.judge_calls) == (1, 2)


def test_a_verifier_that_refuses_escalates_through_the_conversation(server, model):
    server.will(submits({"n": 2}))
    host = Host(agent=ModelAgent(model), judge=lambda _: {"answers": {"ok": {"type": "refusal"}}})
    result = run_workflow(counting(verify={"out": "YesNo"}), {}, host)
    assert result.escalation.kind == "decision_refused"
    assert len(server.requests) == 1


def test_a_root_that_is_not_an_object_is_wrapped(server, model):
    server.will(submits({"value": [1, 2]}))
    workflow = counting({"type": "array", "items": {"type": "integer"}})
    assert run_workflow(workflow, {}, Host(agent=ModelAgent(model))).output == [1, 2]


@pytest.mark.parametrize("output", ["tool", "native"])
def test_a_recursive_schema_reaches_the_model(server, model, output):
    children = {"type": "array", "items": {"$ref": "#/definitions/A tree"}}
    tree = {"type": "object", "properties": {"children": children}}
    server.will(submits({"children": [{"children": []}]}))
    workflow = counting({"$ref": "#/definitions/A tree"}, {"A tree": tree})
    assert run_workflow(workflow, {}, Host(agent=ModelAgent(model, output=output))).output
    assert '"#/$defs/A_tree"' in server.requests[0].text
    assert "definitions" not in server.requests[0].text


def test_an_open_object_is_not_closed_on_the_way(server, model):
    server.will(submits({"anything": 1}))
    run_workflow(counting({"type": "object"}), {}, Host(agent=ModelAgent(model)))
    sent = server.requests[0].body["response_format"]["json_schema"]
    assert sent["schema"]["additionalProperties"] is True
    assert not sent.get("strict")


def test_a_hosted_provider_is_shown_an_open_schema_and_does_not_enforce_it(server):
    server.will(submits({"anything": 1}))
    workflow = counting({"type": "object", "additionalProperties": {"type": "integer"}})
    assert run_workflow(workflow, {}, Host(agent=ModelAgent("openai-chat:local"))).output
    [request] = server.requests
    assert (request.body["response_format"], tool_names(request)) == ({"type": "json_object"}, [])
    assert "integer" in json.dumps(request.body["messages"])


def test_a_report(server, model):
    text = "# Findings\n\nEnough words to be counted as a report."
    server.will(submits({"report_markdown": text}))
    result = run_workflow(load_workflow(document(report())), {}, Host(agent=ModelAgent(model)))
    assert result.state["report_markdown"] == text


def search(query: Annotated[str, Field(description="Words to find")], limit: int = 3):
    """Finds passages."""
    return [query] * limit


def test_granted_tools_are_described_called_and_recorded(run, server, model):
    server.will(calls("web_search", query="wiki", limit=2), submits({"n": 2}))
    tools = {"web.search": Tool(search, "read"), "publish": print}
    result = run(counting(), {}, Host(agent=ModelAgent(model), tools=tools, record_calls=True))
    first, second = server.requests
    assert tool_names(first) == ["web_search", "final_result"]
    offered = first.body["tools"][0]["function"]
    assert offered["description"] == "Finds passages."
    assert offered["parameters"]["required"] == ["query"]
    assert offered["parameters"]["properties"]["query"]["description"] == "Words to find"
    assert json.loads(last_message(second)) == ["wiki", "wiki"]
    assert [call["tool"] for call in result.state["count$calls"]] == ["web.search"]
    assert result.usage.input_tokens == 200


def test_a_tool_that_was_not_granted_is_refused_and_recorded(server, model):
    written = []
    server.will(calls("publish", text="x"), submits({"n": 0}))
    tools = {"publish": lambda text: written.append(text), "search": Tool(search, "read")}
    host = Host(agent=ModelAgent(model), tools=tools, record_calls=True)
    [call] = run_workflow(counting(), {}, host).state["count$calls"]
    assert (call["tool"], call["status"], written) == ("publish", "refused", [])


def test_bad_arguments_never_reach_a_write(server, model):
    written = []

    def publish(text: str):
        written.append(text)

    server.will(calls("publish", txet="x"), calls("publish", text="x"), submits({"n": 1}))
    host = Host(agent=ModelAgent(model), tools={"publish": publish})
    run_workflow(counting(tools=["publish"]), {}, host)
    assert written == ["x"]
    assert "txet" in last_message(server.requests[1])


@pytest.mark.parametrize("text", ["[1]", "{oops", "null", '"text"'])
def test_arguments_that_are_not_an_object_go_back_to_the_model(server, model, text):
    garbled = calls("search")
    garbled["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] = text
    server.will(garbled, submits({"n": 1}))
    host = Host(agent=ModelAgent(model), tools={"search": Tool(search, "read")})
    result = run_workflow(counting(), {}, host)
    assert (result.output, result.usage.tool_calls) == ({"n": 1}, 0)


def test_instructions_and_state_stay_text(server, model):
    server.will(submits({"n": 1}))
    text = "{{deps}} {schema} $(touch x) \ud83d"
    run_workflow(counting(instructions=text[:-2]), {"text": text}, Host(agent=ModelAgent(model)))
    [request] = server.requests
    assert text[:-2] in request.body["messages"][0]["content"]
    assert json.loads(last_message(request)) == {"text": text}


def test_a_reply_cut_off_at_the_token_cap_is_not_asked_for_again(server, model):
    server.will(says('{"n": ', finish_reason="length"))
    error = failure(counting(), Host(agent=ModelAgent(model)))
    assert (error.code, len(server.requests)) == ("invalid_response", 1)
    assert "token" in str(error)


def broken():
    raise EffectFailure("the index is down", retry_class="http_5xx")


def test_the_model_hears_that_a_read_failed(server, model):
    server.will(calls("broken"), submits({"n": 0}))
    run_workflow(
        counting(), {}, Host(agent=ModelAgent(model), tools={"broken": Tool(broken, "read")})
    )
    assert "the index is down" in last_message(server.requests[1])


def test_a_write_of_unknown_outcome_ends_the_conversation(server, model):
    server.will(calls("broken"))
    host = Host(agent=ModelAgent(model), tools={"broken": broken})
    assert failure(counting(tools=["broken"]), host).code == "effect_outcome_unknown"
    assert len(server.requests) == 1


def test_a_signature_with_no_schema_names_the_fix(server, model):
    def opaque(lock: asyncio.Lock): ...

    error = failure(counting(), Host(agent=ModelAgent(model), tools={"x": Tool(opaque, "read")}))
    assert (error.code, server.requests) == ("configuration", [])
    assert "Tool(parameters=...)" in str(error)


@pytest.mark.parametrize(
    ("fields", "limits", "limit", "requests"),
    [
        ({"max_turns": 3}, {}, "max_turns", 3),
        ({}, {"turns": 4}, "turns", 4),
        ({}, {"tokens": 200}, "tokens", 2),
        ({"budget_usd": 0.25}, {}, "budget_usd", 3),
        ({}, {"cost_usd": 0.1}, "cost_usd", 1),
    ],
)
def test_limits_stop_a_model_that_never_submits(server, fields, limits, limit, requests):
    server.will(calls("search", query="again"))
    priced = OpenAICompatible("local", base_url=server.url, price=Price(input=1000, output=1000))
    tools = {"search": Tool(search, "read")}
    host = Host(agent=ModelAgent(priced), tools=tools, limits=Limits(**limits))
    assert failure(counting(**fields), host).limit == limit
    assert len(server.requests) == requests


def test_a_cost_limit_on_an_unpriced_model_warns(server, model, caplog):
    server.will(submits({"n": 1}))
    run_workflow(counting(budget_usd=1), {}, Host(agent=ModelAgent(model)))
    assert "the price of local is unknown" in caplog.text


def test_a_reply_without_usage_is_unknown_and_not_zero(server, model):
    server.will({**says('{"n": 1}'), "usage": None})
    usage = run_workflow(counting(), {}, Host(agent=ModelAgent(model))).usage
    assert (usage.input_tokens, usage.cost_usd) == (None, None)


@pytest.mark.parametrize(
    ("fields", "effort"),
    [
        ({}, "medium"),
        ({"thinking": "high"}, "high"),
        ({"effort": "low"}, "low"),
        ({"effort": "low", "thinking": "high"}, "high"),
    ],
)
def test_a_named_provider_gets_thinking_and_is_priced(server, monkeypatch, fields, effort):
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    server.will(submits({"n": 1}))
    adapter = ModelAgent("openai-chat:gpt-5", efforts={"low": {"max_tokens": 99}})
    result = run_workflow(counting(**fields), {}, Host(agent=adapter))
    [request] = server.requests
    assert request.headers["Authorization"] == "Bearer test-key"
    assert request.body["reasoning_effort"] == effort
    assert request.body.get("max_completion_tokens") == (99 if "effort" in fields else None)
    assert result.usage.cost_usd > 0


def test_openais_responses_protocol(server, monkeypatch):
    def respond(body):
        output = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
        output["content"] = [{"type": "output_text", "text": '{"n": 4}', "annotations": []}]
        if body.get("tools"):
            output = {"type": "function_call", "call_id": "c", "name": "final_result"}
            output["arguments"] = '{"n": 4}'
        head = {"id": "r", "object": "response", "created_at": 1, "model": body["model"]}
        return {**head, "status": "completed", "output": [output]}

    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    server.will(respond)
    assert run_workflow(counting(), {}, Host(agent=ModelAgent("openai:gpt-5"))).output == {"n": 4}
    assert server.requests[0].path == "/v1/responses"


def test_an_openai_key_never_goes_to_a_compatible_url(server, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-only")
    server.will(submits({"n": 1}))
    run_workflow(counting(), {}, Host(agent=ModelAgent(model)))
    assert "for-openai-only" not in str(server.requests[0].headers)
    assert "secret" not in repr(OpenAICompatible("x", base_url=server.url, api_key="secret"))


def test_tiers_and_profiles_choose_the_model(server):
    small, usual, careful = (
        OpenAICompatible(name, base_url=server.url) for name in ("small", "usual", "careful")
    )
    steps = [
        agent("a", tier="fast"),
        agent("b", tier="strong"),
        agent("c", metadata={"flow": {"agent": "critic"}}),
    ]
    server.will(submits({}))
    host = Host(
        agent=ModelAgent(usual, tiers={"fast": small}), profiles={"critic": ModelAgent(careful)}
    )
    run_workflow(load_workflow(document(*steps)), {}, host)
    assert [request.body["model"] for request in server.requests] == ["small", "usual", "careful"]
    with pytest.raises(ValueError, match="not 'cheap'"):
        ModelAgent(usual, tiers={"cheap": small})


def test_an_existing_agent_keeps_its_voice_and_loses_its_ungoverned_tools(server, model):
    existing = Agent(model(), deps_type=str, model_settings={"temperature": 0.5}, tools=[broken])
    existing.instructions(lambda ctx: f"You work for {ctx.deps}.")
    with pytest.warns(UserWarning, match="own tools are withheld"):
        host = Host(agent=ModelAgent(existing, deps="Docs"), tools={"search": Tool(search, "read")})
    server.will(submits({"n": 1}))
    for _ in range(2):  # each run has its own event loop
        assert run_workflow(counting(), {}, host).output == {"n": 1}
    request = server.requests[1]
    assert "You work for Docs." in request.text and "Do it." in request.text
    assert request.body["temperature"] == 0.5
    assert tool_names(request) == ["search", "final_result"]


def test_a_shared_model_serves_concurrent_items_and_later_runs(server, model):
    server.will(lambda body: says(body["messages"][-1]["content"]))
    workflow = load_workflow(document(each("all", "ns", agent("echo", state={"n": "{item}"}))))
    host = Host(agent=ModelAgent(model()))
    for _ in range(2):
        result = run_workflow(workflow, {"ns": [1, 2, 3, 4]}, host)
        assert result.state["all"] == [{"n": n} for n in (1, 2, 3, 4)]


def test_a_used_host_can_be_pickled(server, model):
    server.will(submits({"n": 1}))
    host = Host(agent=ModelAgent(model))
    run_workflow(counting(), {}, host)
    assert run_workflow(counting(), {}, pickle.loads(cloudpickle.dumps(host))).output == {"n": 1}


def test_a_siblings_failure_is_the_error_while_a_model_calls_tools(server, model):
    async def main():
        searched = asyncio.Event()

        async def look():
            searched.set()

        async def fail(_request):
            await searched.wait()
            raise RuntimeError("the other branch")

        other = agent("other", metadata={"flow": {"agent": "failing"}})
        workflow = load_workflow(document(parallel("both", agent("looker"), other)))
        tools = {"look": Tool(look, "read")}
        await arun_workflow(
            workflow, {}, Host(agent=ModelAgent(model), profiles={"failing": fail}, tools=tools)
        )

    server.will(calls("look"))
    with pytest.raises(WorkflowError, match="the other branch"):
        asyncio.run(main())
