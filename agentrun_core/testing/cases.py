"""Case files: a workflow, an input, a script, and the observation that they must give."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentrun_core import errors
from agentrun_core.admission.validation import validate_document
from agentrun_core.admission.workflow import Workflow
from agentrun_core.document.files import FilePath, display_name, read_json
from agentrun_core.document.tree import alias_of
from agentrun_core.document.values import JsonObject, equal
from agentrun_core.execution.observers import Event, Observer, Visit
from agentrun_core.execution.result import RunResult
from agentrun_core.execution.run import run_workflow
from agentrun_core.host.limits import Limits
from agentrun_core.testing.scripted import scripted_host

Runner = Callable[..., RunResult[Any]]
"""Called as `run_workflow` is, with `observers`."""

_EVENT_FIELDS: dict[str, Callable[[JsonObject], list[Any]]] = {
    "node.start": lambda detail: [],
    "node.end": lambda detail: [detail["status"]],
    "loop.exited": lambda detail: [detail["reason"], detail["iterations"]],
    "escalate.evaluated": lambda detail: [str(detail["fired"]).lower()],
    "route.chosen": lambda detail: [detail["value"]["taken"]],
}
_ERROR_KINDS: list[tuple[Any, str]] = [
    (errors.WorkflowInvalidError, "invalid"),
    (errors.WorkflowInputInvalidError, "input_invalid"),
    (errors.WorkflowOutputInvalidError, "output_invalid"),
    (errors.AdapterError | errors.ItemFailure | errors.EffectFailure, "adapter"),
    (errors.WorkflowCodeError | errors.ProviderError | errors.EffectOutcomeUnknownError, "adapter"),
]


@dataclass(frozen=True, slots=True)
class Case:
    workflow: Any
    input: Any
    script: JsonObject = field(default_factory=dict)
    limits: JsonObject = field(default_factory=dict)
    expected: JsonObject | None = None


@dataclass(frozen=True, slots=True)
class CaseResult:
    passed: bool | None
    """None for a case with no `expected`."""
    observed: JsonObject
    differences: list[str]


def load_case(path: FilePath) -> Case:
    value, name = read_json(path), display_name(path)
    if not isinstance(value, dict) or "workflow" not in value:
        raise errors.FileError(f'{name} is not a case file: it needs "workflow" and "input"')
    parts = {
        key: value[key] for key in ("script", "limits", "expected") if value.get(key) is not None
    }
    for key, part in parts.items():
        if not isinstance(part, dict):
            raise errors.FileError(f'{name}: "{key}" should be an object')
    return Case(value["workflow"], value.get("input", {}), **parts)


def case_files(folder: FilePath) -> list[Path]:
    """The case files at any depth of a folder, hidden ones aside."""
    paths = sorted(Path(folder).rglob("*.json"))
    visible = [p for p in paths if not any(part[0] == "." for part in p.relative_to(folder).parts)]
    return [path for path in visible if path.is_file() and _may_be_case(path)]


def _may_be_case(path: Path) -> bool:
    """Documents and inputs are passed over. A damaged file is not, as it may be a case."""
    try:
        value = read_json(path)
    except errors.FileError:
        return True
    return isinstance(value, dict) and (
        isinstance(value.get("workflow"), dict) or {"script", "expected"} <= value.keys()
    )


class Witness(Observer):
    """Gathers the events, and the return values of `code` nodes, that a case compares."""

    def __init__(self) -> None:
        self.events: dict[str, list[str]] = {}
        self.returned: dict[str, Any] = {}

    def event(self, event: Event) -> None:
        if fields := _EVENT_FIELDS.get(event.type):
            text = ":".join(map(str, [event.type, event.label, *fields(event.detail)]))
            self.events.setdefault(event.execution_path, []).append(text)

    def exit(self, visit: Visit) -> None:
        if visit.kind == "code" and (result := visit.content().get("result")):
            patch, alias, label = result["patch"], alias_of(visit.place.node), visit.place.label
            if alias is None and not (list(patch) == [label] and type(patch[label]) is not dict):
                self.returned[visit.path] = {"return": patch}
            elif (alias or label) in patch:
                self.returned[visit.path] = {"return": patch[alias or label]}

    def observation(self, ending: RunResult[Any] | errors.WorkflowError) -> JsonObject:
        observed: JsonObject = {"valid": True}
        if isinstance(ending, errors.WorkflowError):
            observed.update(outcome="failed", error=_classified(ending))
        else:
            observed.update(outcome=ending.status, state=ending.state)
            if stop := ending.escalation:
                observed["escalation"] = {
                    "kind": stop.kind,
                    "stage": stop.stage,
                    "label": stop.label,
                }
            elif "output" in (plain := ending.to_json()):
                observed["output"] = plain["output"]
        return {**observed, "events": self.events}


def _classified(error: errors.WorkflowError) -> JsonObject:
    if isinstance(error, errors.WorkflowStateError):
        return {"kind": "state", "reason": error.reason, "label": error.stage, "path": error.path}
    kind = next((kind for types, kind in _ERROR_KINDS if isinstance(error, types)), None)
    return {"kind": kind} if kind else {"kind": "engine", "message": str(error.redacted())}


def run_case(case: Case, runner: Runner = run_workflow) -> CaseResult:
    witness = Witness()
    observed: JsonObject = {"valid": False}
    if validate_document(case.workflow, case.input).ok:
        workflow = Workflow(case.workflow)
        limits = Limits(questions_per_request=case.limits.get("maxQuestionsPerRequest", 256))
        host = scripted_host(workflow, case.script, limits=limits, deliver=False)
        try:
            observed = witness.observation(runner(workflow, case.input, host, observers=[witness]))
        except errors.WorkflowError as error:
            observed = witness.observation(error)
    if case.expected is None:
        return CaseResult(None, observed, [])
    differences = list(_differences(_comparable(case.expected), _comparable(observed), ""))
    for path, entry in case.script.get("code", {}).items():
        if path in witness.returned:
            differences += _differences(
                _comparable(entry), _comparable(witness.returned[path]), f"code at {path}: "
            )
    return CaseResult(not differences, observed, differences)


def _comparable(value: Any) -> Any:
    """Without the message of a collected failure, whose wording is each host's own."""
    if type(value) is list:
        return [_comparable(member) for member in value]
    if type(value) is not dict:
        return value
    is_row = {"item_index", "label", "code"} <= value.keys()
    return {k: _comparable(v) for k, v in value.items() if not (is_row and k == "message")}


def _differences(expected: Any, observed: Any, where: str) -> list[str]:
    if equal(expected, observed):
        return []
    if type(expected) is dict and type(observed) is dict:
        return [
            line
            for key in {**expected, **observed}
            for line in _differences(
                expected.get(key, "(nothing)"), observed.get(key, "(nothing)"), f"{where}/{key}"
            )
        ] or [f"{where}: the keys differ"]
    return [f"{where or '/'}: expected {expected!r:.200}, observed {observed!r:.200}"]
