"""Review the work: three agents each measure, and code publishes only if they all agree."""

from pydantic import BaseModel

from agentrun_core import Host, Tool, run_workflow
from agentrun_core.authoring import (
    Agent,
    Code,
    Escalate,
    FieldTrue,
    Parallel,
    ToolCall,
    define_workflow,
)


class Measure(BaseModel):
    total: int


class Review(Measure):
    approved: bool


def analyst(name):
    return Agent(
        label=name,
        instructions="Measure the month's total refunds.",
        state={"month": "{month}"},
        tools=["refunds"],
        out=Measure,
        as_=name,
    )


# `<key>$calls` is the host's own record, so an agent cannot claim to have looked.
DISPUTED = """s => !s.review.approved || ["first", "second", "review"].some(
    key => s[key].total !== s.review.total || !s[key + "$calls"].some(c => c.status === "ok"))"""

workflow = define_workflow(
    name="review-the-work",
    schemas={"Receipt": {"type": "string"}},
    output=("Receipt", "receipt"),
    steps=[
        Parallel(label="analysts", branches=[analyst("first"), analyst("second")]),
        Agent(
            label="review",
            instructions="Check how the analysts worked, and measure the total yourself.",
            state={"month": "{month}", "work": ["{first$calls}", "{second$calls}"]},
            tools=["refunds"],
            out=Review,
            as_="review",
        ),
        Code(label="compare", code=DISPUTED, as_="disputed"),
        Escalate(
            label="require-agreement",
            when=FieldTrue(path="disputed"),
            kind="disputed",
            stage="review",
            summary="The totals are {first.total}, {second.total} and {review.total}.",
        ),
        ToolCall(
            label="publish",
            tool="publish",
            args={"total": "{review.total}"},
            out="Receipt",
            as_="receipt",
            deadline_s=30,
        ),
    ],
)


async def scripted_model(request):
    total = sum(await request.tools["refunds"](month=request.state["month"]))
    return {"total": total, "approved": True} if request.label == "review" else {"total": total}


host = Host(
    agent=scripted_model,
    tools={
        "refunds": Tool(lambda month: [120, 45, 300], effect="read"),
        "publish": Tool(lambda total: f"published {total}", effect="write"),
    },
    record_calls=True,
)
INPUT = {"month": "March"}

if __name__ == "__main__":
    print(run_workflow(workflow, INPUT, host).output)
