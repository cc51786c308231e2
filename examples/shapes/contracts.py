"""Contracts instead of parsing: a submission that does not fit goes back with its faults."""

from typing import Annotated

from pydantic import BaseModel, Field

from agentrun_core import Host, Limits, run_workflow
from agentrun_core.authoring import Code, Extract, define_workflow


class Invoice(BaseModel):
    number: str
    cents: Annotated[int, Field(ge=0)]


workflow = define_workflow(
    name="contracts",
    schemas={"Line": {"type": "string"}},
    output=("Line", "line"),
    steps=[
        Extract(
            label="read",
            instructions="Extract the invoice.",
            tools=[],
            out=Invoice,
            as_="invoice",
        ),
        Code(
            label="book",
            code="({invoice}) => `${invoice.number},${(invoice.cents / 100).toFixed(2)}`",
            as_="line",
        ),
    ],
)


def scripted_model(request):
    return {"number": "A-17", "cents": 1250 if request.feedback else "twelve fifty"}


host = Host(agent=scripted_model, limits=Limits(repairs=2))
INPUT = {"email": "Invoice A-17 comes to twelve fifty."}

if __name__ == "__main__":
    print(run_workflow(workflow, INPUT, host).output)
