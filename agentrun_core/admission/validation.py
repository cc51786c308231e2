"""Every check of a document, in order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from agentrun_core.admission.advice import advice_on
from agentrun_core.admission.data_flow import Findings, check_data_flow
from agentrun_core.admission.rules import DocumentRules
from agentrun_core.document import nodes as n
from agentrun_core.document.parsing import STAND_IN, Parsed, parse_document
from agentrun_core.document.schemas import Catalog
from agentrun_core.document.tree import root_of
from agentrun_core.document.values import ABSENT, JsonObject, NotJsonError, import_value, json_type
from agentrun_core.errors import Issue, WorkflowInputInvalidError
from agentrun_core.host.limits import Limits


@dataclass(frozen=True, slots=True)
class Validation:
    issues: tuple[Issue, ...]
    warnings: tuple[Issue, ...]

    @property
    def ok(self) -> bool:
        return not self.issues

    def to_json(self) -> JsonObject:
        result: JsonObject = {"ok": self.ok}
        if self.issues:
            result["errors"] = [str(issue) for issue in self.issues]
            result["issues"] = [
                {"path": issue.path, "code": issue.code, "message": issue.message}
                for issue in self.issues
            ]
        if self.warnings:
            result["warnings"] = [str(warning) for warning in self.warnings]
        return result


def validate_document(
    value: object, input: object = ABSENT, *, check_code: bool = True
) -> Validation:
    """Checks a document and, if one is given, that it can run on an input.

    `check_code` evaluates each `code` expression in the sandbox. No function is ever called.
    """
    parsed = parse_document(value)
    issues = document_issues(parsed, check_code=check_code)
    document = parsed.document
    if issues or document is None:
        return Validation(tuple(issues), ())
    warnings = [*advice_on(document, parsed.json)]
    warnings += [issue for found in _child_data_flow(document) for issue in found.warnings]
    if input is not ABSENT:
        try:
            found = check_data_flow(
                document, checked_input(document, Catalog(document.schemas), input)
            )
        except WorkflowInputInvalidError as error:
            issues = [Issue("", "INPUT_INVALID", f"input {problem}") for problem in error.problems]
        else:
            issues = found.errors
            warnings += found.warnings
    elif document.input:
        declared = document.schemas[document.input.schema_id].get("properties")
        if isinstance(declared, dict):
            found = check_data_flow(document, declared)
            warnings += found.errors + found.warnings
    return Validation(tuple(issues), tuple(warnings))


def document_issues(parsed: Parsed, *, check_code: bool = True) -> list[Issue]:
    """The faults that a document has whatever its input."""
    issues = list(parsed.issues)
    if parsed.document is None:
        return issues
    issues += DocumentRules(parsed.document, "").issues()
    if not issues:
        issues += [issue for found in _child_data_flow(parsed.document) for issue in found.errors]
    if check_code:
        issues += _code_issues(parsed.document)
    return _in_document_order(issues, parsed.document) if issues else []


def _in_document_order(issues: list[Issue], document: n.Document) -> list[Issue]:
    positions = {place.pointer: index for index, place in enumerate(root_of(document).walk())}

    def position(issue: Issue) -> int:
        pointer = issue.path
        while pointer and pointer not in positions:
            pointer = pointer.rpartition("/")[0]
        return positions.get(pointer, -1)

    return sorted(issues, key=position)


def checked_input(document: n.Document, catalog: Catalog | None, value: object) -> JsonObject:
    """A private copy of an input. With a catalog, it must fit the document's input schema."""
    summary = f'the input does not fit workflow "{document.name}"'
    try:
        state = import_value(value)
    except NotJsonError as error:
        raise WorkflowInputInvalidError(summary, [str(error)]) from None
    if type(state) is not dict:
        raise WorkflowInputInvalidError(summary, [f"should be an object, not {json_type(state)}"])
    if (
        catalog
        and document.input
        and (problems := catalog[document.input.schema_id].problems(state))
    ):
        raise WorkflowInputInvalidError(summary, problems)
    return state


def _child_data_flow(document: n.Document) -> Iterator[Findings]:
    for place in root_of(document).walk():
        if isinstance(place.node, n.Child):
            yield check_data_flow(
                place.node.workflow, place.node.input, f"{place.pointer}/workflow"
            )


def _code_issues(document: n.Document) -> list[Issue]:
    sources = {
        place.pointer: place.node.code
        for place in root_of(document).walk()
        if isinstance(place.node, n.Code) and place.node is not STAND_IN
    }
    if not sources:
        return []
    # These import asyncio, which a quick command on a document with no code can do without.
    from agentrun_core.host.calling import run_blocking
    from agentrun_core.sandbox.code import Sandbox

    async def check() -> dict[str, str | None]:
        limits = Limits()
        sandbox = Sandbox(limits.code_seconds, limits.code_megabytes)
        return {source: await sandbox.fault_in(source) for source in set(sources.values())}

    faults = run_blocking(check())
    return [
        Issue(pointer, "CODE_INVALID", f"code is not one function expression: {faults[source]}")
        for pointer, source in sources.items()
        if faults[source]
    ]
