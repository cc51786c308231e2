"""Plan, then act: the planner can only read, and a gate stands before the agent that writes."""

from pathlib import Path

from pydantic import BaseModel

from agentrun_core import Host, Tool, run_workflow
from agentrun_core.authoring import Agent, CountGte, Escalate, define_workflow


class Edit(BaseModel):
    path: str
    text: str


class Plan(BaseModel):
    edits: list[Edit]


class Done(BaseModel):
    written: list[str]


workflow = define_workflow(
    name="plan-then-act",
    output=(Done, "done"),
    steps=[
        Agent(
            label="plan",
            instructions="Plan the edits that the goal needs.",
            tools=["read_file"],
            out=Plan,
            as_="plan",
        ),
        Escalate(
            label="require-small-plan",
            when=CountGte(path="plan.edits", n=4),
            kind="large_plan",
            stage="plan",
            summary="A person should read this plan before it is carried out.",
        ),
        Agent(
            label="act",
            instructions="Make exactly these edits.",
            state={"edits": "{plan.edits}"},
            tools=["write_file"],
            out=Done,
            as_="done",
        ),
    ],
)


def read_file(path):
    return Path(path).read_text() if Path(path).exists() else ""


def write_file(path, text):
    Path(path).write_text(text)


async def scripted_model(request):
    if request.label == "plan":
        text = await request.tools["read_file"](path="notes.md")
        return {"edits": [{"path": "notes.md", "text": f"{text}- {request.state['goal']}\n"}]}
    for edit in request.state["edits"]:
        await request.tools["write_file"](**edit)
    return {"written": [edit["path"] for edit in request.state["edits"]]}


host = Host(
    agent=scripted_model,
    tools={
        "read_file": Tool(read_file, effect="read", paths=["path"]),
        "write_file": Tool(write_file, effect="write", paths=["path"]),
    },
    write_paths=["*.md"],
)
INPUT = {"goal": "Note that the backups moved."}

if __name__ == "__main__":
    print(run_workflow(workflow, INPUT, host).output)
