"""What a case observes of a run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from agentrun_core import errors
from agentrun_core.document import nodes as n
from agentrun_core.document.json_text import canonical_json, stringify
from agentrun_core.document.tree import alias_of, asker_of
from agentrun_core.document.values import JsonObject
from agentrun_core.execution.observers import Event, Observer, Visit
from agentrun_core.execution.result import RunResult
from agentrun_core.journal.fingerprints import sha256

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
_SECTIONS = {
    **dict.fromkeys(("agent", "decide", "extract", "report"), "gen"),
    **dict.fromkeys(("judge", "pick", "sift", "decision"), "judge"),
    "call": "effect",
}
_ASKING_FIELDS = ("instructions", "criteria", "sopSection", "tools", "tool", "command", "code")
_LONGEST_QUOTED = 2000


class Witness(Observer):
    """Gathers the events, requests and `code` results that a case compares."""

    def __init__(self, *, notes_requests: bool = False) -> None:
        self._notes_requests = notes_requests
        self._hashes: dict[int, tuple[Any, str]] = {}
        self.requests: JsonObject = {}
        self.events: dict[str, list[str]] = {}
        self.returned: dict[str, Any] = {}

    def event(self, event: Event) -> None:
        if fields := _EVENT_FIELDS.get(event.type):
            text = ":".join(map(str, [event.type, event.label, *fields(event.detail)]))
            self.events.setdefault(event.execution_path, []).append(text)

    def exit(self, visit: Visit) -> None:
        asks = section_of(visit) or is_random(visit.place.node)
        if self._notes_requests and asks and (request := self._request_of(visit)):
            self.requests[visit.path] = request
        if visit.kind == "code" and (result := visit.content().get("result")):
            patch, alias, label = result["patch"], alias_of(visit.place.node), visit.place.label
            if alias is None and not (list(patch) == [label] and type(patch[label]) is not dict):
                self.returned[visit.path] = {"return": patch}
            elif (alias or label) in patch:
                self.returned[visit.path] = {"return": patch[alias or label]}

    def _request_of(self, visit: Visit) -> JsonObject | None:
        """What a step asked, if it came as far as asking. Long values are reduced to their hash."""
        if (sent := visit.request) is None:
            return None
        node, schemas = visit.place.node, visit.place.document.schemas
        written = (asker_of(node) or node).written()
        request = {name: written[name] for name in _ASKING_FIELDS if name in written}
        if "criteria" in request:
            request["criteria"] = request["criteria"].written()
        if "branches" in written:
            request["criteria"] = {name: b.criteria for name, b in written["branches"].items()}
        if "out" in written:
            request["schema"] = self._brief(schemas[written["out"]])
        given = "args" if visit.kind == "call" else "state"
        return {"step": visit.label, **request, given: {k: self._brief(v) for k, v in sent.items()}}

    def _brief(self, value: Any) -> Any:
        if known := self._hashes.get(id(value)):
            return known[1]
        if len(stringify(value)) <= _LONGEST_QUOTED:
            return value
        digest = f"sha256:{sha256(canonical_json(comparable(value)))}"
        self._hashes[id(value)] = value, digest  # holding the value keeps its id from reuse
        return digest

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


def is_random(node: n.Node) -> bool:
    return isinstance(node, n.Code) and "Math.random" in node.code


def section_of(visit: Visit) -> str | None:
    """The part of a script that answers this visit."""
    return _SECTIONS.get(visit.kind)


def comparable(value: Any) -> Any:
    """Without the message of a collected failure, whose wording is each host's own."""
    if type(value) is list:
        return [comparable(member) for member in value]
    if type(value) is not dict:
        return value
    is_row = {"item_index", "label", "code"} <= value.keys()
    return {k: comparable(v) for k, v in value.items() if not (is_row and k == "message")}
