"""Checking documents against hosts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from agentrun_compat.profile import Profile
from agentrun_compat.releases import release_name
from agentrun_compat.report import Oldest, Report
from agentrun_compat.row import LATEST
from agentrun_compat.survey import Survey
from agentrun_compat.targets import RELEASES, ProfileSource, load_profile
from agentrun_core.document.sources import read_document

if TYPE_CHECKING:
    from agentrun_core.host.host import Host


def check(document: object, target: ProfileSource | Host) -> Report:
    """Whether a host can run a document. No authored code runs.

    `document` is a path, a mapping or a `Workflow`, and need not be valid. `target` is a built-in
    name, a profile (as a file, a mapping or a `Profile`), or a live `Host`.
    """
    return check_all(document, [target])[0]


def check_all(document: object, targets: Iterable[ProfileSource | Host]) -> list[Report]:
    """A report for each target, from one reading of the document."""
    survey = Survey(_json_of(document))
    reports = []
    for target in targets:
        if isinstance(target, Profile | str | os.PathLike | Mapping):
            reports.append(survey.report(load_profile(target)))
        else:
            from agentrun_compat.live import report_on_host

            reports.append(report_on_host(survey, target, document))
    return reports


def oldest_release(document: object) -> Oldest:
    """The first and last releases of the reference interpreter that run a document."""
    survey = Survey(_json_of(document))
    able = [n for n in RELEASES if survey.runs_on(load_profile(release_name(n)))]
    stopped = able[0] - 1 if able else LATEST
    findings = survey.report(load_profile(release_name(stopped))).findings if stopped else ()
    return Oldest(
        oldest=release_name(able[0]) if able else None,
        newest=release_name(able[-1]) if able else None,
        obstacles=tuple(finding for finding in findings if finding.blocks),
    )


def _json_of(document: Any) -> object:
    if isinstance(document, str | os.PathLike):
        return read_document(document)
    return document.to_dict() if hasattr(document, "to_dict") else document
