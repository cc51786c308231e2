"""Delivering the root's report or file as one Prefect artifact."""

from __future__ import annotations

import inspect
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import UUID

from prefect.client.orchestration import PrefectClient, get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import (
    ArtifactFilter,
    ArtifactFilterFlowRunId,
    ArtifactFilterKey,
)
from prefect.client.schemas.objects import Artifact
from prefect.client.schemas.sorting import ArtifactSort
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run

from agentrun_core.document.values import JsonObject
from agentrun_core.execution.delivery import Delivery
from agentrun_core.host.calling import in_thread, run_blocking
from agentrun_core.journal.fingerprints import sha256
from agentrun_prefect.markdown import inert_markdown, plain_markdown

_SLUG_CHARACTERS = 60


def artifact_key(*parts: str) -> str:
    """Valid whatever the parts hold, and different for different parts."""
    slug = "-".join(re.findall("[a-z0-9]+", " ".join(parts).lower()))[:_SLUG_CHARACTERS]
    return f"{slug.rstrip('-') or 'artifact'}-{sha256(json.dumps(parts))[:10]}"


async def deliver(delivery: Delivery) -> JsonObject:
    """Gives the `artifact_id` and `artifact_key`, and the `url` of a file."""
    storage = delivery.context.host.storage
    details: JsonObject = {}
    if isinstance(delivery.content, str):
        markdown = inert_markdown(delivery.content)
    else:
        block = _BlockStorage(storage) if hasattr(storage, "write_path") else None
        url = details["url"] = await in_thread(delivery.store, block)
        markdown = (
            f"[{plain_markdown(delivery.filename)}]({quote(url, safe='%/:?&=#@+,;~')})\n\n"
            f"{delivery.size} bytes, SHA-256 `{delivery.sha256}`"
        )
    artifact = await _publish_once(delivery, markdown)
    return {**details, "artifact_id": str(artifact.id), "artifact_key": artifact.key}


async def _publish_once(delivery: Delivery, markdown: str) -> Artifact:
    """An attempt can die between making the artifact and recording it, so this looks first."""
    context = delivery.context
    key = artifact_key(context.workflow.name, delivery.label)
    owners = context.journal.history.owners if context.journal else []
    flow_runs = {UUID(id) for id in (flow_run.id, *(o["flow_run_id"] for o in owners)) if id}
    where = ArtifactFilter(
        key=ArtifactFilterKey(any_=[key]), flow_run_id=ArtifactFilterFlowRunId(any_=list(flow_runs))
    )
    async with get_client() as client:
        if len(owners) > 1 and (found := await _of_run(client, where, context.run_id)):
            return found[0]
        made = await client.create_artifact(
            ArtifactCreate(
                key=key,
                type="markdown",
                data=markdown,
                description=plain_markdown(delivery.label),
                metadata_={"run": context.run_id, "pin": context.workflow.pin},
                flow_run_id=flow_run.id,
            )
        )
        # A request that the client resent, or a rival attempt, can have made another.
        first, *extras = await _of_run(client, where, context.run_id) or [made]
        for extra in extras:
            with suppress(ObjectNotFound):
                await client.delete_artifact(extra.id)
        return first


async def _of_run(client: PrefectClient, where: ArtifactFilter, run_id: str) -> list[Artifact]:
    artifacts: list[Artifact] = []
    while page := await client.read_artifacts(
        artifact_filter=where, sort=ArtifactSort.ID_DESC, offset=len(artifacts)
    ):
        artifacts += page
    ours = [artifact for artifact in artifacts if (artifact.metadata_ or {}).get("run") == run_id]
    return sorted(ours, key=lambda artifact: (artifact.created, artifact.id))


class _BlockStorage:
    """A Prefect storage block, as artifact storage."""

    def __init__(self, block: Any) -> None:
        self._block = block

    def put(self, name: str, source: Path) -> str:
        written = self._block.write_path(name, source.read_bytes())
        if inspect.iscoroutine(written):
            written = run_blocking(written)
        place = str(written or name)
        return Path(place).as_uri() if Path(place).is_absolute() else place
