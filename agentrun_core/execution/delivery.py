"""Delivering the root's report or file, once for each run."""

from __future__ import annotations

import hashlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from agentrun_core.document import nodes as n
from agentrun_core.document.values import JsonObject
from agentrun_core.errors import DeliveryError, ToolRefusedError, WorkflowError
from agentrun_core.execution.context import RunContext, Strand
from agentrun_core.execution.replay import keep, recall
from agentrun_core.host.calling import in_thread
from agentrun_core.host.storage import ArtifactStorage, FolderStorage
from agentrun_core.host.workspace import agentrun_home, resolve_inside

_RECEIPT = "/root#receipt"


@dataclass(frozen=True, slots=True)
class Delivery:
    context: RunContext
    label: str
    type: str
    filename: str
    size: int
    sha256: str
    content: str | Path
    """A report's markdown, or a file that was checked."""

    def store(self, storage: ArtifactStorage | None = None) -> str:
        """Copies the artifact to this storage, or else the host's, and gives its URL."""
        chosen = storage or self.context.host.storage or agentrun_home() / "artifacts"
        target = FolderStorage(chosen) if isinstance(chosen, str | os.PathLike) else chosen
        name = f"{self.context.run_id}/{self.filename}"
        if isinstance(self.content, Path):
            return target.put(name, self.content)
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, self.filename)
            report.write_bytes(_encoded(self.content))
            return target.put(name, report)


async def deliver(strand: Strand) -> JsonObject | None:
    """The receipt, or None if the document has nothing to deliver."""
    context, root = strand.context, strand.context.workflow.document.root
    node = root.steps[-1] if isinstance(root, n.Chain) else root
    if not (context.host.deliver and isinstance(node, n.Deliverable)):
        return None
    if record := recall(context, _RECEIPT):
        return dict(record["value"])
    if context.journal:
        await context.journal.refresh()
    strand.boundary()
    try:
        if isinstance(node, n.FileArtifact):
            delivery = await in_thread(_file, context, node)
        else:
            delivery = _report(context, node.label, strand.state["report_markdown"])
        details = await strand.engine.deliver(delivery)
    except WorkflowError:
        raise
    except Exception as error:
        summary = f'could not deliver "{node.label}" ({type(error).__name__})'
        raise DeliveryError(summary, detail=str(error)) from error
    described = ("label", "type", "filename", "size", "sha256")
    receipt = {name: getattr(delivery, name) for name in described} | details
    keep(context, _RECEIPT, receipt)
    return receipt


def _encoded(markdown: str) -> bytes:
    return markdown.encode("utf-8", "replace")


def _report(context: RunContext, label: str, markdown: str) -> Delivery:
    data = _encoded(markdown)
    digest = hashlib.sha256(data).hexdigest()
    return Delivery(context, label, "markdown", "report.md", len(data), digest, data.decode())


def _file(context: RunContext, node: n.FileArtifact) -> Delivery:
    try:
        path = resolve_inside(context.workspace.folder, node.path)
    except ToolRefusedError:
        raise DeliveryError(f'the artifact "{node.path}" leads outside the workspace') from None
    if not path.is_file():
        raise DeliveryError(
            f'the artifact "{node.path}" is not a file in {context.workspace.folder}'
        )
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        return Delivery(
            context, node.label, node.type, Path(node.path).name, file.tell(), digest, path
        )
