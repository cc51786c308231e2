"""Parallel fan-out: nested maps keep their order, and share one limit on calls at work."""

import asyncio

from agentrun_core import Host, Limits, Tool, run_workflow
from agentrun_core.authoring import Map, ToolCall, define_workflow

workflow = define_workflow(
    name="parallel-fan-out",
    schemas={"Summary": {"type": "string"}, "Summaries": {"type": "array"}},
    output=("Summaries", "books"),
    steps=[
        Map(
            label="each-book",
            items_path="library",
            max_concurrency=4,
            as_="books",
            body=Map(
                label="each-chapter",
                items_path="item",
                max_concurrency=4,
                as_="chapters",
                body=ToolCall(
                    label="summarise",
                    tool="summarise",
                    args={"chapter": "{item}"},
                    out="Summary",
                    as_="summary",
                    deadline_s=60,
                ),
            ),
        )
    ],
)


async def summarise(chapter):
    await asyncio.sleep(0.01)
    return chapter.upper()


host = Host(tools={"summarise": Tool(summarise, effect="read")}, limits=Limits(concurrency=3))
INPUT = {"library": [[f"{book}{chapter}" for chapter in "1234"] for book in "abcd"]}

if __name__ == "__main__":
    print(run_workflow(workflow, INPUT, host).output)
