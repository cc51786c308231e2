"""What a check finds."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Literal

from agentrun_core.document.values import JsonObject

Severity = Literal["refused", "differs", "unknown", "note"]
"""The host rejects it; accepts it and behaves otherwise; is not known to support it; or behaves
otherwise only on some data or set-ups."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    path: str
    """The JSON Pointer of the node, or "" for the document as a whole."""
    label: str | None
    feature: str
    severity: Severity
    message: str
    fix: str
    first_release: str | None = None
    """The first release of the reference interpreter that has the feature."""

    @property
    def blocks(self) -> bool:
        return self.severity != "note"


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """One document against one host."""

    target: str
    node_kinds: dict[str, bool]
    """Each kind that the document uses, and whether the host is known to support it."""
    findings: tuple[Finding, ...]
    caveats: tuple[str, ...] = ()
    """What is worth knowing about the host, whatever the document."""

    @property
    def compatible(self) -> bool:
        return not any(finding.blocks for finding in self.findings)

    def to_json(self) -> JsonObject:
        return {
            "target": self.target,
            "compatible": self.compatible,
            "node_kinds": dict(self.node_kinds),
            "findings": [asdict(finding) for finding in self.findings],
            "caveats": list(self.caveats),
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class Oldest:
    """The releases of the reference interpreter that run a document."""

    oldest: str | None
    newest: str | None
    obstacles: tuple[Finding, ...]
    """What stops the release before `oldest`; or, if none runs it, the latest release."""

    def to_json(self) -> JsonObject:
        return {
            "compatible": self.oldest is not None,
            "oldest": self.oldest,
            "newest": self.newest,
            "obstacles": [asdict(finding) for finding in self.obstacles],
        }
