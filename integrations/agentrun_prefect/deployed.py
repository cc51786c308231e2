"""The deployments that `agentrun deploy` makes, and the entrypoint that their workers import."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner.storage import create_storage_from_source

from agentrun_core.admission.capabilities import missing_capabilities
from agentrun_core.admission.workflow import Workflow, load_workflow
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.tree import root_of
from agentrun_core.errors import AdmissionError, WorkflowError
from agentrun_core.host.host import Host
from agentrun_core.host.loading import load_host
from agentrun_prefect.flows import to_flow

_DOCUMENT, _HOST = "AGENTRUN_DOCUMENT", "AGENTRUN_HOST"


def __getattr__(name: str) -> Any:
    """Builds `flow` when a worker asks for it, from the deployment's environment."""
    if name != "flow" or _DOCUMENT not in os.environ:
        raise AttributeError(name)
    reference = os.environ.get(_HOST)
    return to_flow(
        load_workflow(os.environ[_DOCUMENT]), load_host(reference) if reference else None
    )


def deploy_document(
    document: str, host: str | None, *, pool: str, name: str, cron: str | None, source: str | None
) -> tuple[Workflow, str, UUID]:
    """Gives the workflow, and the deployment's full name and id.

    Workers find the document and the host in `source`, by default this folder.
    """
    workflow = load_workflow(document)
    loaded = load_host(host) if host else Host()
    if missing := missing_capabilities(root_of(workflow.document).walk(), loaded):
        raise AdmissionError(workflow.name, missing)
    _require_pool(pool)
    environment = {_DOCUMENT: os.path.relpath(document), _HOST: host or ""}
    try:
        deployment = RunnerDeployment.from_flow(
            to_flow(workflow, loaded),
            name=name,
            cron=cron,
            version=workflow.pin,
            work_pool_name=pool,
            job_variables={"env": environment},
        )
        deployment.entrypoint = f"{__name__}.flow"
        deployment.storage = create_storage_from_source(source or str(Path.cwd()))
    except ValueError as error:
        raise WorkflowError("cannot deploy", code="deploy_failed", detail=str(error)) from None
    deployment_id: Any = deployment.apply()
    return workflow, deployment.full_name, deployment_id


def _require_pool(name: str) -> None:
    with get_client(sync_client=True) as client:
        try:
            client.read_work_pool(name)
        except ObjectNotFound:
            hint = did_you_mean(name, [pool.name for pool in client.read_work_pools()])
            raise WorkflowError(
                f'there is no work pool "{name}"{hint}', code="deploy_failed"
            ) from None
