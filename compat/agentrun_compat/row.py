"""One row of the feature table."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Final

from agentrun_compat.report import Severity
from agentrun_compat.vocabulary import Section

LATEST: Final = 53


@dataclass(frozen=True, slots=True)
class Row:
    first: int | None
    """None for what no release has."""
    title: str
    section: Section
    names: tuple[str, ...]
    _: KW_ONLY
    fix: str = ""
    last: int = LATEST
    severity: Severity = "refused"
    """What its use means on a host that lacks it."""
    otherwise: str = ""
    """What such a host does instead of refusing."""
    unconfirmed: range = range(0)

    def support_at(self, release: int) -> bool | None:
        """None where the evidence is unconfirmed."""
        if release in self.unconfirmed:
            return None
        return self.first is not None and self.first <= release <= self.last
