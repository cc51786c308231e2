"""A document, read once, to be held against any number of profiles."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentrun_compat.outline import Outline, Site
from agentrun_compat.profile import NODE_COUNT, Gap, Profile
from agentrun_compat.releases import BOUNDS_LIFTED, EARLY_BOUNDS, ROW_OF, release_name
from agentrun_compat.report import Finding, Report
from agentrun_compat.usage import Use, features_used
from agentrun_compat.validity import Fault, faults_of
from agentrun_compat.vocabulary import OURS, Feature
from agentrun_core.document.json_text import stringify
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.parsing import MAX_DOCUMENT_VALUES, parse_document
from agentrun_core.document.values import NotJsonError, import_value, is_number
from agentrun_core.errors import Issue

_Placed = Iterator[tuple[Site | None, Finding]]
_CHECKED_BY_MODELS = ("node_kinds", "fields", "predicates", "transports")


class Survey:
    def __init__(self, document: object) -> None:
        try:
            plain = import_value(document, max_values=MAX_DOCUMENT_VALUES, allow_infinity=True)
        except NotJsonError as error:
            self._outline, self.model = Outline(None), None
            self._faults = [Fault(Issue("", "DOCUMENT_INVALID", f"the document {error}"))]
        else:
            self._outline = Outline(plain)
            parsed = parse_document(self._outline.familiar)
            self.model = parsed.document
            self._faults = faults_of(self._outline, parsed)
        self._uses = features_used(self._outline)

    def runs_on(self, profile: Profile) -> bool:
        return not any(finding.blocks for _, finding in self._findings(profile, notes=False))

    def report(self, profile: Profile) -> Report:
        placed = sorted(
            self._findings(profile, notes=True),
            key=lambda pair: (
                pair[0].order if pair[0] else -1,
                not pair[1].blocks,
                pair[1].feature,
            ),
        )
        return Report(
            target=profile.name,
            node_kinds={
                f.name: profile.supports(f) for f in self._uses if f.section == "node_kinds"
            },
            findings=tuple(dict.fromkeys(finding for _, finding in placed)),
            caveats=profile.caveats,
        )

    def _findings(self, profile: Profile, *, notes: bool) -> _Placed:
        if profile.doubt:
            doubt = Gap("unknown", profile.doubt, "check against a release that is known to exist")
            yield None, _finding(None, "host", profile.name, doubt)
        for fault in self._faults:
            yield fault.site, fault.finding(profile.newest_release)
        for feature, uses in self._uses.items():
            gap = profile.gap(feature)
            if _is_moot(feature, gap, profile):
                continue
            if gap is None:
                yield from _despite_support(feature, uses, profile)
            elif notes or gap.severity != "note":
                gap = Gap(gap.severity, gap.reason, gap.fix or _fix_for(feature, profile))
                first = row.first if (row := ROW_OF.get(feature)) else None
                for site, subject, _ in uses:
                    yield site, _finding(site, str(feature), subject, gap, first)
        yield from self._bound_findings(profile)

    def _bound_findings(self, profile: Profile) -> _Placed:
        for name, bound in profile.bounds.items():
            feature = Feature("fields", name)
            sizes: list[tuple[Site | None, float]]
            if name == NODE_COUNT:
                sizes = [(None, len(self._outline.sites))]
            elif profile.supports(feature):
                sizes = [(use.site, _size(use.value)) for use in self._uses.get(feature, ())]
            else:
                continue
            most = stringify(bound.max)
            reason = "; ".join(filter(None, [f"this host allows at most {most}", bound.reason]))
            fix = f"bring it down to {most}" + (
                ", or split the document" if name == NODE_COUNT else ""
            )
            for site, size in sizes:
                if size > bound.max:
                    subject = f"{stringify(size)} {'nodes' if site is None else f'in {name}'}"
                    first = BOUNDS_LIFTED if size > EARLY_BOUNDS.get(name, size) else None
                    gap = Gap(bound.severity, reason, fix)
                    yield site, _finding(site, f"bound:{name}", subject, gap, first)


def _finding(
    site: Site | None, feature: str, subject: str, gap: Gap, first: int | None = None
) -> Finding:
    return Finding(
        path=site.pointer if site else "",
        label=site.label if site else None,
        feature=feature,
        severity=gap.severity,
        message=f"{subject}: {gap.reason}",
        fix=gap.fix,
        first_release=release_name(first) if first else None,
    )


def _is_moot(feature: Feature, gap: Gap | None, profile: Profile) -> bool:
    """Whether a finding on what holds this field says it all."""
    severities = {outer.severity for outer in map(profile.gap, feature.parents()) if outer}
    return "refused" in severities or (gap is not None and gap.severity in severities)


def _despite_support(feature: Feature, uses: list[Use], profile: Profile) -> _Placed:
    """What remains to be said of a feature that the host supports."""
    if feature.section == "providers" and feature.name in profile.model_required:
        gap = Gap("refused", "this host has no default model for it", "set model")
        for site, subject, model in uses:
            if model is None:
                yield site, _finding(site, str(feature), subject, gap)
    elif feature.section in _CHECKED_BY_MODELS and feature not in OURS:
        row = ROW_OF.get(feature)
        reason = "this host has it and ours does not, so its content is not checked"
        gap = Gap("note", reason, row.fix if row else "check it with the host's own validation")
        for site, subject, _ in uses:
            yield site, _finding(site, str(feature), subject, gap, row.first if row else None)


def _fix_for(feature: Feature, profile: Profile) -> str:
    row = ROW_OF.get(feature)
    if row and row.fix:
        return row.fix
    if feature.section in ("tools", "agent_tools", "providers"):
        names = profile.names_in(feature.section)
        usable = [name for name in names if profile.supports(Feature(feature.section, name))]
        choose = f"use one that it has ({', '.join(usable[:12])}), or " if usable else ""
        return f"{choose}add it to the host, and to a profile that extends this one"
    fix = "remove it" if feature.section == "fields" else "replace it with one that the host has"
    if row:
        return fix
    owner, dot, name = feature.name.partition(".") if feature.section == "fields" else ("", "", "")
    siblings = [
        other.name.removeprefix(owner + dot)
        for other in OURS
        if other.section == feature.section and other.name.startswith(owner + dot)
    ]
    return fix + did_you_mean(name or feature.name, siblings)


def _size(value: Any) -> float:
    """A number itself, or the length of a list or object."""
    if isinstance(value, list | dict):
        return len(value)
    size: float = value if is_number(value) else 0
    return size
