"""The source of `research.json`. To write that file again:

python -m agentrun_command.demo.research > research.json
"""

from typing import Annotated

from pydantic import BaseModel, Field

from agentrun_core.authoring import (
    Agent,
    Child,
    Decide,
    Empty,
    Escalate,
    Keep,
    Map,
    Sift,
    ToolCall,
    define_workflow,
    yes_no,
)


class Question(BaseModel, extra="forbid"):
    question: Annotated[str, Field(min_length=1)]


class Plan(BaseModel, extra="forbid"):
    subquestions: Annotated[list[str], Field(min_length=1, max_length=5)]


class Passage(BaseModel, extra="forbid"):
    id: str
    text: str


class Search(BaseModel, extra="forbid"):
    passages: list[Passage]


class Relevance(BaseModel, extra="forbid"):
    answers_question: Annotated[
        bool, yes_no("Does this passage give evidence that helps to answer the question?")
    ]


class Finding(BaseModel, extra="forbid"):
    answer: str
    sources: Annotated[list[str], Field(min_length=1)]


class Report(BaseModel, extra="forbid"):
    recommendation: str
    reasons: list[str]
    sources: list[str]


research_one_question = define_workflow(
    name="research-one-question",
    input=Question,
    output=(Finding, "finding"),
    steps=[
        ToolCall(
            label="search",
            tool="search",
            args={"query": "{question}"},
            out=Search,
            as_="found",
            deadline_s=30,
        ),
        Sift(
            label="screen",
            items_path="found.passages",
            state={"question": "{question}"},
            out=Relevance,
            keep=Keep(path="answers_question", gte=0.8),
            as_="evidence",
        ),
        Escalate(
            label="require-evidence",
            when=Empty(path="evidence.items"),
            kind="no_evidence",
            stage="research",
            summary="No passage is good enough to answer: {question}",
        ),
        Agent(
            label="write-finding",
            instructions="Answer the question from these passages alone, and cite their ids.",
            state={"question": "{question}", "passages": "{evidence.items}"},
            tools=[],
            out=Finding,
            as_="finding",
        ),
    ],
)

research = define_workflow(
    name="research",
    input=Question,
    output=(Report, "report"),
    steps=[
        Decide(
            label="plan",
            instructions="Split the question into three that can be researched separately.",
            state={"question": "{question}"},
            tools=[],
            out=Plan,
            as_="plan",
        ),
        Map(
            label="research",
            items_path="plan.subquestions",
            max_concurrency=3,
            body=Child(
                label="subquestion",
                workflow=research_one_question,
                input={"question": "{item}"},
                out=Finding,
                as_="finding",
            ),
            as_="findings",
        ),
        Agent(
            label="write-report",
            instructions="Recommend what to do, from the findings alone. Keep their sources.",
            state={"question": "{question}", "findings": "{findings}"},
            tools=[],
            out=Report,
            as_="report",
        ),
    ],
)

if __name__ == "__main__":
    print(research.to_json(), end="")
