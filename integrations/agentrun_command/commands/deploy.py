from agentrun_command.engines import connected_to_prefect
from agentrun_command.output import note, say


def command(
    document: str,
    /,
    *,
    pool: str,
    host: str | None = None,
    name: str = "default",
    cron: str | None = None,
    source: str | None = None,
) -> None:
    """Deploy a document to a work pool, and print the deployment's name.

    Parameters
    ----------
    document
        A JSON or .flow file in this project.
    pool
        The work pool.
    host
        A Host in this project, as MODULE:ATTR.
    name
        The deployment's name.
    cron
        A schedule.
    source
        The Git or storage URL from which workers get this project. By default they use this folder.
    """
    with connected_to_prefect(or_temporary=False):
        from agentrun_prefect.deployed import deploy_document

        workflow, full_name, deployment_id = deploy_document(
            document, host, pool=pool, name=name, cron=cron, source=source
        )
    note(f"Deployment {deployment_id} runs only pin {workflow.pin}.")
    say(full_name)
