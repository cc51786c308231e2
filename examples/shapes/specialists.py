"""Specialists: each is a child workflow, and has only its own input and tools."""

from pydantic import BaseModel

from agentrun_core import Host, Tool, run_workflow
from agentrun_core.authoring import Agent, Child, Code, define_workflow


class Brief(BaseModel):
    subject: str


class Finding(BaseModel):
    note: str


class Findings(BaseModel):
    billing: Finding
    shipping: Finding


def specialist(name, tool, subject):
    look = Agent(
        label="look",
        instructions=f"Report on the subject's {name}.",
        tools=[tool],
        out=Finding,
        as_="finding",
    )
    child = define_workflow(name=name, input=Brief, output=(Finding, "finding"), steps=[look])
    return Child(label=name, workflow=child, input={"subject": subject}, out=Finding, as_=name)


workflow = define_workflow(
    name="specialists",
    output=(Findings, "findings"),
    steps=[
        specialist("billing", "read_invoices", "{account}"),
        specialist("shipping", "track_parcel", "{parcel}"),
        Code(label="gather", code="({billing, shipping}) => ({billing, shipping})", as_="findings"),
    ],
)


async def scripted_model(request):
    (tool,) = request.tools.values()
    return {"note": await tool(subject=request.state["subject"])}


host = Host(
    agent=scripted_model,
    tools={
        "read_invoices": Tool(lambda subject: f"{subject} is paid up", effect="read"),
        "track_parcel": Tool(lambda subject: f"{subject} is at the depot", effect="read"),
    },
)
INPUT = {"account": "account-7741", "parcel": "parcel-19"}

if __name__ == "__main__":
    print(run_workflow(workflow, INPUT, host).output)
