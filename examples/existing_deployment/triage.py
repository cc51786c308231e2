"""What adopting the workflow adds."""

from pathlib import Path

from helpdesk import assign_ticket, fetch_ticket

from agentrun_core import AgentRequest, Host, Tool, load_workflow
from agentrun_prefect import to_flow


def agent(request: AgentRequest) -> dict[str, str]:
    """A keyword rule in a model's place, so that the example needs no key."""
    return {"team": "billing" if "charged" in request.state["ticket"] else "engineering"}


tools = {"fetch_ticket": Tool(fetch_ticket, "read"), "assign_ticket": Tool(assign_ticket, "write")}
host = Host(agent=agent, tools=tools)
triage = to_flow(load_workflow(Path(__file__).with_name("triage.json")), host, retries=1)

if __name__ == "__main__":
    print(triage(ticket_id=1).output)
