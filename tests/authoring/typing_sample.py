"""Read by mypy and pyright, never run. Each must fault the lines marked `wrong`, and no other."""

from typing import Annotated, Any, Literal, assert_type

from pydantic import BaseModel

from agentrun_core import (
    Host,
    RunResult,
    Workflow,
    arun_workflow,
    define_workflow,
    run_workflow,
    step,
)
from agentrun_core import authoring as a
from agentrun_prefect import arun_in_flow, run_in_flow, to_flow


class Question(BaseModel):
    text: str


class Answer(BaseModel):
    words: int


class Triage(BaseModel):
    team: Annotated[Literal["sales", "billing"], a.choice("Whose is it?")]


def count(text: str) -> Answer:
    return Answer(words=len(text.split()))


host = Host()
question = Question(text="Why?")
steps: list[a.Step] = [count]

typed = define_workflow(
    name="typed",
    input=Question,
    output=(Answer, "count"),
    steps=[
        count,
        step(count, effect="read", retry=a.Retry(attempts=2)),
        {"node": "code", "label": "c", "code": "s => s"},
        a.Judge(label="j", state={"text": "{text}"}, out=Triage, as_="j"),
        a.Map(label="m", items_path="x", as_="m", body=a.Chain(steps=[count, {"node": "code"}])),
        a.Extract(label="e", instructions="Go.", out=list[Answer], verify=a.Verify(out="Checks")),
        a.Loop(label="l", body=count, until=a.Not(of=a.Empty(path="x")), max_iters=2),
        a.ValueRoute(label="r", value_path="j.team", branches={"sales": a.Branch(body=count)}),
    ],
)
a.Child(label="c", workflow=typed, input={"text": "{text}"}, out=Answer, as_="c")

assert_type(typed, Workflow[Question, Answer])
assert_type(define_workflow(name="", output=Answer, steps=steps), Workflow[Any, Answer])
assert_type(define_workflow(name="", output=(list[int], "x"), steps=[]), Workflow[Any, list[int]])
assert_type(define_workflow(name="", input=Question, output="A", steps=[]), Workflow[Question, Any])
assert_type(define_workflow(name="", input="Q", output=("A", "a"), steps=[]), Workflow[Any, Any])

assert_type(run_workflow(typed, question, host).output, Answer)
assert_type(run_in_flow(typed, question, host).output, Answer)
assert_type(to_flow(typed, host)(text="Why?"), RunResult[Answer])
assert_type(to_flow(typed, host)(question).output, Answer)


async def awaited() -> None:
    assert_type(await arun_workflow(typed, question, host), RunResult[Answer])
    assert_type(await arun_in_flow(typed, question, host), RunResult[Answer])


print(run_workflow(typed, question, host).output.letters)  # wrong
print(to_flow(typed, host)(text="Why?").output.letters)  # wrong
run_workflow(typed, Answer(words=1), host)  # wrong
run_workflow(typed, {"text": "Why?"}, host)  # wrong
run_in_flow(typed, Answer(words=1), host)  # wrong
to_flow(typed, host)(Answer(words=1))  # wrong
a.Agent(label="a", instructions="Go.", out=Answer, max_turn=1)  # wrong
a.Agent(label="a", instructions="Go.")  # wrong
a.Agent(label="a", instructions="Go.", out=Answer, effort="huge")  # wrong
a.Agent(label="a", instructions="Go.", out=3)  # wrong
a.Decide(label="d", instructions="Go.", out=Answer, budget_usd=1)  # wrong
a.Map(label="m", items_path="x", as_="m", body="count")  # wrong
a.Keep(path="ok", gt=0.8)  # wrong
a.Not(of=a.Ask(instructions="Is it?"))  # wrong
step(count, effect="reads")  # wrong
