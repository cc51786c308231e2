"""A document against a `Host` object, by the checks that admit a run."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from agentrun_compat.report import Finding, Report
from agentrun_compat.survey import Survey
from agentrun_compat.targets import load_profile
from agentrun_core.admission.capabilities import missing_capabilities
from agentrun_core.admission.workflow import Workflow
from agentrun_core.document import nodes as n
from agentrun_core.document.tree import Place, root_of
from agentrun_core.host.grants import grant_for
from agentrun_core.host.host import Host

_FIXES = {
    "FORK_UNSUPPORTED": "remove context, or set Host(forks=True) if its agent can fork",
    "QUESTION_LIMIT": "ask fewer questions, or raise Limits.questions_per_request",
    "PROVIDER_UNSUPPORTED": "choose a provider that serves it, or declare that this one does",
    "WRITE_UNSAFE": "set retries=0 on the tool, or declare it idempotent if it is",
    "TOOL_NOT_GRANTED": "widen metadata.flow.write, or declare the tool's effect and paths",
}


def report_on_host(survey: Survey, host: Host, document: object) -> Report:
    if not isinstance(host, Host):
        raise TypeError(f"a target should be a name, a profile or a Host, not {host!r}")
    report = dataclasses.replace(survey.report(load_profile("this")), target="host")
    if not report.compatible or survey.model is None:
        caveat = "The host's adapters and tools are checked only once the document is valid."
        return dataclasses.replace(report, caveats=(caveat,))
    if isinstance(document, Workflow):
        host = dataclasses.replace(host, tools={**document.bindings.tools, **host.tools})
    places = list(root_of(survey.model).walk())
    findings = [finding for place in places for finding in _dropped_tools(place, host)]
    by_pointer = {place.pointer: place for place in places}
    issues = missing_capabilities(places, host)
    for issue in issues:
        findings.append(
            Finding(
                path=issue.path,
                label=by_pointer[issue.path].label,
                feature=f"host:{issue.code}",
                severity="refused",
                message=issue.message,
                fix=_FIXES.get(issue.code, "add it to the Host, or change the node to do without"),
            )
        )
    unserved = {issue.path for issue in issues if issue.code == "ADAPTER_MISSING"}
    served = {place.node.node for place in places if place.pointer not in unserved}
    order = {pointer: index for index, pointer in enumerate(by_pointer)}
    findings = sorted([*report.findings, *findings], key=lambda found: order.get(found.path, -1))
    return dataclasses.replace(
        report,
        node_kinds={kind: kind in served for kind in report.node_kinds},
        findings=tuple(findings),
    )


def _dropped_tools(place: Place, host: Host) -> Iterator[Finding]:
    """Admission lets these pass: the step runs with fewer tools than it names."""
    if isinstance(place.node, n.Generative):
        for name, reason in grant_for(place.node, host).dropped.items():
            yield Finding(
                path=place.pointer,
                label=place.label,
                feature=f"agent_tool:{name}",
                severity="differs",
                message=f'the step runs without the tool "{name}": {reason}',
                fix="grant the tool in Host(tools=...), or remove it from the node's tools",
            )
