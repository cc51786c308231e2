"""What the project had before: two tasks and a flow. The tickets are made up."""

from prefect import flow, get_run_logger, task

TICKETS = {1: "I was charged twice this month.", 2: "The export button does nothing."}


@task(retries=2)
def fetch_ticket(ticket_id: int) -> dict[str, object]:
    return {"id": ticket_id, "text": TICKETS[ticket_id]}


@task(retries=0)
def assign_ticket(ticket_id: int, team: str) -> dict[str, str]:
    get_run_logger().info("Ticket %d goes to %s.", ticket_id, team)
    return {"team": team}


@flow
def assign_by_hand(ticket_id: int, team: str) -> None:
    assign_ticket(ticket_id, team)
