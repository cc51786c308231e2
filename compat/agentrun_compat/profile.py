"""What one host supports."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Final

from agentrun_compat.releases import ROW_OF
from agentrun_compat.report import Severity
from agentrun_compat.row import LATEST
from agentrun_compat.vocabulary import OURS, Feature, Section

NODE_COUNT: Final = "nodes"
"""The bound on how many nodes a document has, children included."""
NAMED_FEATURES: Final = {**OURS, **ROW_OF}.keys()
"""Every feature that we or some release have a name for."""


@dataclass(frozen=True, slots=True)
class Gap:
    """How a host falls short of a feature."""

    severity: Severity
    reason: str
    fix: str = ""


@dataclass(frozen=True, slots=True)
class Bound:
    max: float
    severity: Severity = "refused"
    reason: str = ""


Support = bool | None | Gap
"""None where it is not known."""
Layer = Mapping[Section, Mapping[str, Support]]
"""By section, the support for each name or pattern of names."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """Get one from `load_profile`."""

    name: str
    layers: tuple[Layer, ...] = field(default=(), repr=False)
    """The first layer that speaks of a feature decides. If none does, it is unknown."""
    bounds: Mapping[str, Bound] = field(default_factory=dict)
    model_required: tuple[str, ...] = ()
    """Providers that have no default model."""
    caveats: tuple[str, ...] = ()
    doubt: str | None = None
    """Why nothing at all is known to run on this host."""
    newest_release: int = LATEST
    """The strictest validation that the host may apply."""

    def supports(self, feature: Feature) -> bool:
        gap = self.gap(feature)
        usable = gap is None or (gap.severity == "note" and feature.section != "behaviours")
        return usable and all(map(self.supports, feature.parents()))

    def gap(self, feature: Feature) -> Gap | None:
        """What using a feature means on this host, or None if it simply works."""
        support = next(self._statements(feature), None)
        if support is True:
            return None
        if isinstance(support, Gap):
            return support
        row = ROW_OF.get(feature) if feature.section == "behaviours" else None
        if row is None:
            if support is None:
                return Gap("unknown", "it is not known whether this host supports it")
            return Gap("refused", "this host does not support it")
        if support is None:
            severity: Severity = "note" if row.severity == "note" else "unknown"
            return Gap(severity, f"it is not known whether, on this host, {row.otherwise}")
        return Gap(row.severity, f"on this host, {row.otherwise}")

    def names_in(self, section: Section) -> list[str]:
        """The names worth listing: those that we know, then those that only this host has."""
        known = [feature.name for feature in NAMED_FEATURES if feature.section == section]
        stated = [name for layer in self.layers for name in layer.get(section, ())]
        return list(dict.fromkeys(known + [name for name in stated if not (known and "*" in name)]))

    def _statements(self, feature: Feature) -> Iterator[Support]:
        """Most specific first: within a layer, the name itself, then longer patterns."""
        for layer in self.layers:
            section = layer.get(feature.section, {})
            if feature.name in section:
                yield section[feature.name]
            patterns = [key for key in section if "*" in key and fnmatchcase(feature.name, key)]
            if patterns:
                yield section[max(patterns, key=len)]
