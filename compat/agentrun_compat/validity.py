"""A document's own faults, and which of them older releases let through."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

from agentrun_compat.outline import Outline, Site
from agentrun_compat.releases import release_name
from agentrun_compat.report import Finding, Severity
from agentrun_compat.vocabulary import SUBMITTING
from agentrun_core.admission.data_flow import check_data_flow
from agentrun_core.admission.shapes import excluded
from agentrun_core.admission.validation import document_issues
from agentrun_core.document import nodes as n
from agentrun_core.document.parsing import Parsed
from agentrun_core.document.tree import root_of
from agentrun_core.document.values import trim
from agentrun_core.errors import Issue


@dataclass(frozen=True, slots=True)
class Tightening:
    """A rule of validation that came after the first release."""

    refused_from: int
    title: str
    severity: Severity
    """What breaking the rule means on an earlier release."""
    earlier: str
    fix: str


_RUNS = "this release runs it"
_FAILS_LATE = "this release starts the run, and finds the value missing only on the way"
_PRODUCE = "write the key before it is read, on every branch"

DOLLAR_PREFIX: Final = Tightening(2, "An `as` that starts with `$`", "note", _RUNS, "rename it")
CHILD_HOST: Final = Tightening(3, "`$host` in a child's `input`", "note", _RUNS, "rename it")
UNPRODUCED_EARLY: Final = Tightening(
    3, "A gate or a parallel branch reads what nothing produces", "differs", _FAILS_LATE, _PRODUCE
)
UNPRODUCED_BRANCHING: Final = Tightening(
    21, "Such a read in or after a route, or after a parallel", "differs", _FAILS_LATE, _PRODUCE
)
DOLLAR_ANYWHERE: Final = Tightening(
    23, "`$` anywhere in a key that a node writes", "note", _RUNS, "rename it"
)
SHARED_LABEL: Final = Tightening(
    26,
    "Parallel branches that write one label",
    "differs",
    "this release starts the run, and fails when the branches merge",
    "give each node an `as` of its own",
)
BLANK_KEY: Final = Tightening(
    29,
    "A blank key on agent, decide, extract or code",
    "unknown",
    "it is not known whether this release accepts it",
    "give the node an `as` that is not blank",
)
TIGHTENINGS: Final = (
    *(DOLLAR_PREFIX, CHILD_HOST, UNPRODUCED_EARLY, UNPRODUCED_BRANCHING),
    *(DOLLAR_ANYWHERE, SHARED_LABEL, BLANK_KEY),
)

_ASYNC_FUNCTION = re.compile(r"\s*async\b\s*(\(|function\b|[\w$]+\s*=>)")


@dataclass(frozen=True, slots=True)
class Fault:
    issue: Issue
    site: Site | None = None
    tightening: Tightening | None = None
    unless_supplied: bool = False
    """It is a read that an input with an undeclared key would satisfy."""

    def finding(self, release: int) -> Finding:
        """What the fault means to a host that validates as this release does."""
        severity: Severity = "refused"
        message, fix = self.issue.message, "correct the document"
        if rule := self.tightening:
            fix = rule.fix
            if release < rule.refused_from:
                severity = rule.severity
                message += f"; {rule.earlier}, but {release_name(rule.refused_from)} refuses it"
        if self.unless_supplied:
            severity, fix = "note", "declare the key in the input schema, or write it earlier"
            message = f"{self.issue.message}; a run needs an input that has it all the same"
        return Finding(
            path=self.issue.path,
            label=self.site.label if self.site else None,
            feature=f"invalid:{self.issue.code}",
            severity=severity,
            message=message,
            fix=fix,
        )


def faults_of(outline: Outline, parsed: Parsed) -> list[Fault]:
    """`parsed` is the outline's familiar copy. No authored code runs."""
    issues = dict.fromkeys(document_issues(parsed, check_code=False), False)
    # An older release may accept a reserved key, and would then go on to these checks.
    if parsed.document and all(issue.code.startswith("STATE_") for issue in issues):
        issues = dict(_unmet_reads(parsed.document)) | issues
    guarded = any("guard" in site.node for site in outline.sites)
    faults = []
    for issue, unless_supplied in issues.items():
        if guarded and issue.code == "STATE_PATH_UNPRODUCED" and "$confidence" in issue.message:
            continue  # a guard writes it, on the releases that have guards
        site, pointer = outline.locate(issue.path)
        tightening = _tightening(issue, site) if site and site.pointer == pointer else None
        faults.append(
            Fault(Issue(pointer, issue.code, issue.message), site, tightening, unless_supplied)
        )
    return faults + list(_syntax_faults(outline))


def _unmet_reads(document: n.Document) -> Iterator[tuple[Issue, bool]]:
    """What a host refuses once it has an input, and whether some input could still pass."""
    if document.input:
        schema = document.schemas[document.input.schema_id]
        if isinstance(declared := schema.get("properties"), dict):
            is_open = not excluded({**schema, "properties": {}}, ["any other key"])
            for issue in check_data_flow(document, declared).errors:
                yield issue, is_open and "not in the input" in issue.message
    for place in root_of(document).walk():
        if isinstance(child := place.node, n.Child):
            found = check_data_flow(child.workflow, child.input, f"{place.pointer}/workflow")
            yield from ((issue, False) for issue in found.errors)


def _tightening(issue: Issue, site: Site) -> Tightening | None:
    node = site.node
    if issue.code == "STATE_KEY_RESERVED":
        if "child's input" in issue.message:
            return CHILD_HOST
        return DOLLAR_PREFIX if str(node.get("as")).startswith("$") else DOLLAR_ANYWHERE
    if issue.code == "STATE_PATH_UNPRODUCED" and site.kind != "artifact":
        if site.after_branching:
            return UNPRODUCED_BRANCHING
        kinds = [outer.kind for outer in site.ancestors() if outer.scope is site.scope]
        gated = issue.message.startswith(("when reads", "until reads"))
        return UNPRODUCED_EARLY if gated or "parallel" in kinds else None
    if issue.code == "PARALLEL_WRITE_CONFLICT":
        key = issue.message.partition('"')[2].removesuffix('"')
        return SHARED_LABEL if key in site.scope.label_keys else None
    if issue.code == "NODE_FIELD_INVALID" and site.kind in (*SUBMITTING, "code"):
        written = node.get("as", node.get("label"))
        return BLANK_KEY if isinstance(written, str) and not trim(written) else None
    return None


def _syntax_faults(outline: Outline) -> Iterator[Fault]:
    """Compiles each `code` node, and runs none."""
    sites = [s for s in outline.sites if s.kind == "code" and isinstance(s.node.get("code"), str)]
    if not sites:
        return
    import quickjs

    compiler = quickjs.Context()
    for site in sites:
        source = site.node["code"].replace("\0", "\1").encode(errors="replace").decode()
        try:
            compiler.compile(f'(function () {{ "use strict"; return ({source}); }})')
        except quickjs.JSException as error:
            problem = str(error).partition("\n")[0]
        else:
            problem = "it is async" if _ASYNC_FUNCTION.match(source) else ""
        if problem:
            message = f"code is not one synchronous function expression: {problem}"
            yield Fault(Issue(site.pointer, "CODE_INVALID", message), site)
