"""One bounded question: no tools, chosen state, and a cap on how often the model is asked."""

from typing import Literal

from pydantic import BaseModel

from agentrun_core import Host, Limits, run_workflow
from agentrun_core.authoring import Decide, define_workflow


class Urgency(BaseModel):
    level: Literal["low", "high"]


workflow = define_workflow(
    name="bounded-question",
    output=(Urgency, "urgency"),
    steps=[
        Decide(
            label="rate",
            instructions="How urgent is this ticket?",
            state={"ticket": "{ticket}"},
            tools=[],
            out=Urgency,
            as_="urgency",
        )
    ],
)


def scripted_model(request):
    return {"level": "high" if "down" in request.state["ticket"] else "low"}


host = Host(agent=scripted_model, limits=Limits(turns=4, repairs=4, seconds=60))
INPUT = {"ticket": "The checkout page is down.", "customer_email": "not shown to the model"}

if __name__ == "__main__":
    print(run_workflow(workflow, INPUT, host).output)
