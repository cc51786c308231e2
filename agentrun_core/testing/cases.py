"""Case files: a workflow, an input, a script, and the observation that they must give."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentrun_core.admission.validation import validate_document
from agentrun_core.admission.workflow import Workflow
from agentrun_core.document.differences import Difference, differences
from agentrun_core.document.files import FilePath, display_name, read_json
from agentrun_core.document.values import MAX_DEPTH, JsonObject, nests_deeper_than
from agentrun_core.errors import FileError, WorkflowError
from agentrun_core.execution.result import Runner
from agentrun_core.execution.run import run_workflow
from agentrun_core.host.host import Host
from agentrun_core.host.limits import Limits
from agentrun_core.testing.observation import Witness, comparable
from agentrun_core.testing.scripted import Script, host_on

_PARTS = ("script", "limits", "expected", "recording")
_RECORDING = {"requests": dict, "limits": dict, "sop": str, "approved": list, "stoppedIn": list}
_MOST_DIFFERENCES = 20


@dataclass(frozen=True, slots=True)
class Case:
    workflow: Any
    input: Any
    script: JsonObject = field(default_factory=dict)
    limits: JsonObject = field(default_factory=dict)
    expected: JsonObject | None = None
    recording: JsonObject = field(default_factory=dict)
    """What a `Recorder` adds to the public format: the requests, and facts about the host."""

    @property
    def stopped_in(self) -> tuple[str, ...]:
        """The path prefixes of the maps and parallels that the recorded run cut short."""
        return tuple(f"{path}/" for path in self.recording.get("stoppedIn", ()))


@dataclass(frozen=True, slots=True)
class CaseResult:
    passed: bool | None
    """None for a case with no `expected`."""
    observed: JsonObject
    differences: list[str]


def load_case(path: FilePath) -> Case:
    value, name = read_json(path), display_name(path)
    if not isinstance(value, dict) or "workflow" not in value:
        raise FileError(f'{name} is not a case file: it needs "workflow" and "input"')
    if nests_deeper_than(value, 3 * MAX_DEPTH):
        raise FileError(f"{name} nests deeper than the limit of {3 * MAX_DEPTH} levels")
    parts = {key: value[key] for key in _PARTS if value.get(key) is not None}
    for key, part in parts.items():
        if not isinstance(part, dict):
            raise FileError(f'{name}: "{key}" should be an object')
    for key, kind in _RECORDING.items():
        if not isinstance(parts.get("recording", {}).get(key, kind()), kind):
            raise FileError(f'{name}: "recording.{key}" is damaged; record the case again')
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
    except FileError:
        return True
    return isinstance(value, dict) and (
        isinstance(value.get("workflow"), dict) or {"script", "expected"} <= value.keys()
    )


def run_case(case: Case, runner: Runner = run_workflow) -> CaseResult:
    witness = Witness(notes_requests="requests" in case.recording)
    observed: JsonObject = {"valid": False}
    causes = [str(issue) for issue in validate_document(case.workflow, case.input).issues]
    if not causes:
        workflow = Workflow(case.workflow)
        host = _host_for(case, workflow)
        try:
            observed = witness.observation(runner(workflow, case.input, host, observers=[witness]))
        except WorkflowError as error:
            observed, causes = witness.observation(error), [f"the run failed: {error}"]
    if case.expected is None:
        return CaseResult(None, observed, [])
    lines = [*_changed_requests(case, witness), *_unmet(case, observed, witness)]
    if (extra := len(lines) - _MOST_DIFFERENCES) > 0:
        lines[_MOST_DIFFERENCES:] = [f"and {extra} more differences"]
    return CaseResult(not lines, observed, lines and causes + lines)


def _host_for(case: Case, workflow: Workflow[Any, Any]) -> Host:
    recording = case.recording
    script = Script(case.script, case.stopped_in)
    try:
        limits = Limits(
            questions_per_request=case.limits.get("maxQuestionsPerRequest", 256),
            **recording.get("limits", {}),
        )
    except (TypeError, ValueError) as error:
        raise FileError("the case's limits are wrong", detail=str(error)) from None
    fields: JsonObject = {"sop": recording["sop"]} if "sop" in recording else {}
    if approved := recording.get("approved"):
        fields["approve"] = lambda escalation: escalation.execution_path in approved
    return host_on(script, workflow, policy=script.policy(), limits=limits, deliver=False, **fields)


def _changed_requests(case: Case, witness: Witness) -> Iterator[str]:
    recorded = case.recording.get("requests", {})
    for path, request in witness.requests.items():
        step = f'step "{request["step"]}" at {path}'
        for found in differences(comparable(recorded.get(path, request)), comparable(request)):
            was, now = found.excerpts()
            yield f"{step}: its request no longer matches: {found.where} was {was}, and is {now}"


def _unmet(case: Case, observed: JsonObject, witness: Witness) -> Iterator[str]:
    expected, observed = comparable(case.expected), comparable(observed)
    if stopped_in := case.stopped_in:
        expected, observed = (_without_race(side, stopped_in) for side in (expected, observed))
    found = list(differences(expected, observed))
    # When the run ended in another way, everything else follows from that.
    endings = [f for f in found if f.path == ("valid",)] or [
        f for f in found if f.path == ("outcome",)
    ]
    yield from map(_described, endings or found)
    for path, entry in case.script.get("code", {}).items():
        returned = witness.returned.get(path, entry)
        for difference in differences(comparable(entry), comparable(returned)):
            yield f"code at {path}: {_described(difference)}"


def _without_race(observation: JsonObject, stopped_in: tuple[str, ...]) -> JsonObject:
    """How far the siblings of a step that stopped the run had come is a matter of timing."""
    if not isinstance(events := observation.get("events"), dict):
        return observation
    kept = {path: lines for path, lines in events.items() if not path.startswith(stopped_in)}
    return {**observation, "events": kept}


def _described(difference: Difference) -> str:
    expected, observed = difference.excerpts()
    return f"{difference.where}: expected {expected}, observed {observed}"
