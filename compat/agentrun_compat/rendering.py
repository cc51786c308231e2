"""Reports as plain text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import get_args

from agentrun_compat.listing import listing
from agentrun_compat.profile import Profile
from agentrun_compat.report import Finding, Oldest, Report, Severity
from agentrun_compat.vocabulary import SECTIONS, Feature
from agentrun_core.document.json_text import stringify

_SEVERITIES: tuple[Severity, ...] = get_args(Severity)


def report_lines(document: str, report: Report) -> Iterator[str]:
    yield "node kinds"
    yield from _columns(
        [f"  {_one_line(kind)}", "supported" if supported else _lack_of(kind, report)]
        for kind, supported in report.node_kinds.items()
    )
    yield from _finding_lines(report.findings)
    yield ""
    yield from (f"caveat: {caveat}" for caveat in report.caveats)
    counts = Counter(finding.severity for finding in report.findings)
    tally = ", ".join(f"{counts[s]} {s}" for s in _SEVERITIES if counts[s])
    verdict = {"yes": "compatible", "unknown": "not known to be compatible"}
    yield (
        f"{document} is {verdict.get(_verdict(report), 'not compatible')} with {report.target}"
        + (f" ({tally})" if tally else "")
    )


def matrix_lines(rows: Sequence[tuple[str, Sequence[Report]]]) -> Iterator[str]:
    """A cell for each document and target, then what stands in the way of each."""
    heads = ["", *(report.target for report in rows[0][1])]
    yield from _columns([heads, *([name, *map(_verdict, reports)] for name, reports in rows)])
    for document, reports in rows:
        for report in reports:
            if not report.compatible:
                yield f"\n== {document} on {report.target}"
                yield from _finding_lines(found for found in report.findings if found.blocks)


def oldest_lines(oldest: Oldest) -> Iterator[str]:
    """Why it is that release, and not an earlier one."""
    if oldest.obstacles:
        yield (
            "The release before it is stopped by:" if oldest.oldest else "The latest is stopped by:"
        )
        yield from _finding_lines(oldest.obstacles)


def profile_lines(profile: Profile) -> Iterator[str]:
    listed = listing(profile)
    yield profile.name
    for section in SECTIONS:
        yield f"\n{section.replace('_', ' ')}"
        names = ["any" if name == "*" else name for name, ok in listed[section].items() if ok]
        if section == "fields":
            by_owner = groupby(sorted(name.split(".", 1) for name in names), lambda pair: pair[0])
            for owner, pairs in by_owner:
                yield f"  {owner}: {', '.join(pair[-1] for pair in pairs)}"
        elif names:
            yield f"  supported: {', '.join(names)}"
        lacking: dict[str, list[str]] = {}
        for name in listed[section]:
            if gap := listed["gaps"].get(str(Feature(section, name))):
                other = "any other" if name == "*" else name
                lacking.setdefault(f"{gap['severity']}: {{}} ({gap['reason']})", []).append(other)
        for line, others in lacking.items():
            yield "  " + line.replace("{}", ", ".join(others), 1)
        if not listed[section]:
            yield "  unknown"
    if profile.bounds:
        yield "\nbounds"
        yield from _columns(
            [f"  {name}", f"at most {stringify(bound.max)}", f"({bound.severity} above that)"]
            for name, bound in profile.bounds.items()
        )
    yield from (f"\ncaveat: {caveat}" for caveat in listed["caveats"])


def _verdict(report: Report) -> str:
    found = {finding.severity for finding in report.findings if finding.blocks}
    return next((severity for severity in _SEVERITIES if severity in found), "yes")


def _lack_of(kind: str, report: Report) -> str:
    feature = str(Feature("node_kinds", kind))
    doubted = any(f.feature == feature and f.severity == "unknown" for f in report.findings)
    return "not known to be supported" if doubted else "not supported"


def _finding_lines(findings: Iterable[Finding]) -> Iterator[str]:
    """The worst first. Findings that say the same of several nodes share one entry."""
    groups: dict[tuple[str, str, str], list[Finding]] = {}
    for finding in sorted(findings, key=lambda found: _SEVERITIES.index(found.severity)):
        groups.setdefault((finding.severity, finding.message, finding.fix), []).append(finding)
    for (severity, message, fix), alike in groups.items():
        yield f"\n{severity}: {_one_line(message)} [{_one_line(alike[0].feature)}]"
        for finding in alike:
            label = f' "{finding.label}"' if finding.label is not None else ""
            yield _one_line(f"  at {finding.path or '(document)'}{label}")
        yield f"  fix: {_one_line(fix)}"


def _one_line(text: str) -> str:
    """A document's text cannot pass for a line of the report."""
    return text.replace("\n", "\\n")


def _columns(rows: Iterable[list[str]]) -> Iterator[str]:
    table = list(rows)
    widths = [min(80, max(map(len, column))) for column in zip(*table, strict=True)]
    for row in table:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
