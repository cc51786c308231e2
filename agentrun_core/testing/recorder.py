"""Saving a real run as a case file."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from agentrun_core import errors
from agentrun_core.admission.validation import checked_input
from agentrun_core.admission.workflow import Workflow
from agentrun_core.document import nodes as n
from agentrun_core.document.files import FilePath
from agentrun_core.document.json_text import pretty
from agentrun_core.document.tree import result_key
from agentrun_core.document.values import JsonObject, NotJsonError, as_given, import_value
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.result import RunResult
from agentrun_core.execution.signals import Escalated
from agentrun_core.host.calling import call
from agentrun_core.host.host import Host
from agentrun_core.host.limits import Limits
from agentrun_core.host.policy import HookContext
from agentrun_core.host.requests import AgentRequest, Conversation, JudgeRequest, Review
from agentrun_core.testing.cases import load_case, run_case
from agentrun_core.testing.failures import entry_for
from agentrun_core.testing.observation import Witness, is_random, section_of
from agentrun_core.testing.scripted import sifted_indexes

_SHAPING_LIMITS = ("repairs", "state_bytes_per_request", "code_seconds", "code_megabytes")
_CANCELLED = {"throw": "the run stopped before this step's answer", "cancelled": True}
_LOST = entry_for(errors.ProviderError("outcome_unknown", "the judge's answer was lost"))
_REFUSED = (errors.WorkflowOutputInvalidError, errors.WorkflowVerificationError)


class Recorder(Witness):
    """Run once, on `recorder.host` and with the recorder among the observers; then `save`.

    Tools are watched and never wrapped, so an engine treats them as it would in any other run.
    """

    def __init__(self, workflow: Workflow[Any, Any], input: object, host: Host) -> None:
        super().__init__(notes_requests=True)
        self._workflow = workflow
        self._input = checked_input(workflow.document, None, as_given(input))
        self._turns: defaultdict[tuple[str, str], list[JsonObject]] = defaultdict(list)
        self._sifted: defaultdict[str, dict[int, JsonObject]] = defaultdict(dict)
        self._after: defaultdict[str, JsonObject] = defaultdict(dict)
        self._approved: dict[str, None] = {}
        self._stopped_in: list[str] = []
        self.host = self._tapped(host)

    def _tapped(self, host: Host) -> Host:
        def tap(listener: Callable[..., Any], fn: Callable[..., Any] | None) -> Any:
            return None if fn is None else partial(listener, fn)

        policy = host.policy
        return dataclasses.replace(
            host,
            agent=tap(self._agent, host.agent),
            profiles=host.profiles and {k: tap(self._agent, v) for k, v in host.profiles.items()},
            judge=tap(self._judge, host.judge),
            providers={
                name: dataclasses.replace(provider, judge=tap(self._judge, provider.judge))
                for name, provider in host.providers.items()
            },
            policy=dataclasses.replace(
                policy,
                decode_submission=tap(self._decode, policy.decode_submission),
                after_node=tap(self._after_node, policy.after_node),
            ),
        )

    async def _agent(self, agent: Callable[..., Any], request: AgentRequest) -> Any:
        turns = self._turns["gen", request.execution_path]
        overheard = _Overheard(request._conversation, turns)
        submission = await call(agent, dataclasses.replace(request, _conversation=overheard))
        turns.append({"submission": _plain(submission)})
        return submission

    async def _judge(self, judge: Callable[..., Any], request: JudgeRequest) -> Any:
        indexes = sifted_indexes(request) if request.kind == "sift" else None
        raw = await call(judge, request)
        reply = _plain(raw)
        if type(reply) is not dict or type(answers := reply.get("answers")) is not dict:
            return raw  # the step fails, and that is what is recorded
        evidence = {"evidence": found} if type(found := reply.get("evidence")) is list else {}
        if indexes is None:
            self._turns["judge", request.execution_path].append({"answers": answers, **evidence})
            return raw
        items: dict[str, JsonObject] = {str(at): {"answers": {}} for at in range(len(indexes))}
        items["0"].update(evidence)
        for question, answer in answers.items():
            position, _, name = question.partition(".")
            if position in items:
                items[position]["answers"][name] = answer
        self._sifted[request.execution_path].update(zip(indexes, items.values(), strict=True))
        return raw

    def _decode(self, decode: Callable[..., Any], raw: Any, context: HookContext) -> Any:
        """A replay has no decoder, so it is given what this one made of each candidate."""
        parts = decode(raw, context)
        turns = self._turns["gen", context.execution_path]
        if turns and type(plain := _plain(parts)) is dict:
            turns[-1]["review" if "review" in turns[-1] else "submission"] = plain.get("value")
            turns[-1].update({"host": plain["host"]} if plain.get("host") else {})
        return parts

    def _after_node(self, hook: Callable[..., Any], context: HookContext) -> Any:
        patch = hook(context)
        if patch and type(plain := _plain(patch)) is dict:
            self._after[context.execution_path].update(plain)
        return patch

    def exit(self, visit: Visit) -> None:
        super().exit(visit)
        if visit.facts.get("approved"):
            self._approved[visit.path] = None
        if visit.kind in ("map", "parallel") and visit.error:
            self._stopped_in.append(visit.path)
        if visit.replayed:
            return
        section = "effect" if visit.kind == "attempt" else section_of(visit)
        if visit.error is None:
            self._succeeded(visit, section)
        elif section and (visit.kind == "attempt" or visit.path in self.requests):
            self._failed(visit, section)

    def _succeeded(self, visit: Visit, section: str | None) -> None:
        node, path = visit.place.node, visit.path
        patch: JsonObject = {}
        if section == "effect" and (visit.kind == "attempt" or not self._turns[section, path]):
            self._turns[section, path].append({"result": visit.content()["result"]})
        elif section == "gen" and self.host.record_calls:
            patch = {f"{result_key(node)}$calls": visit.content()["result"]["calls"]}
        elif isinstance(node, n.Code) and (self.host.run_code or is_random(node)):
            patch = visit.content()["result"]["patch"]
            self.returned.pop(path, None)
        if patch:
            self._after[path] = patch | self._after[path]

    def _failed(self, visit: Visit, section: str) -> None:
        error, last = visit.error, _CANCELLED
        if isinstance(error, Escalated):
            if error.escalation.kind != "decision_interrupted":
                return  # a refusal, which is among the answers
            section, last = "judge", _LOST
        elif isinstance(error, errors.WorkflowError):
            last = entry_for(error)
        turns = self._turns[section, visit.path]
        if section_of(visit) == "judge":
            turns.clear()
        elif section == "gen" and turns and "submission" in turns[-1]:
            if isinstance(error, _REFUSED):
                return  # a replay refuses the same submissions
            turns.pop()
        if visit.kind == "attempt" or turns[-1:] != [last]:
            turns.append(last)

    def _script(self) -> JsonObject:
        script: defaultdict[str, JsonObject] = defaultdict(dict)
        for path, items in self._sifted.items():
            script["judge"][path] = {"items": [items.get(i, {}) for i in range(max(items) + 1)]}
        for (section, path), turns in self._turns.items():
            if turns:
                script[section][path] = _entry(turns)
        script.update(after=self._after, code=self.returned)
        return {name: dict(sorted(entries.items())) for name, entries in script.items() if entries}

    def case(self, ending: RunResult[Any] | errors.WorkflowError) -> JsonObject:
        """The run as the JSON of a case file."""
        limits, usual = self.host.limits, Limits()
        case = {
            "description": f'A recorded run of "{self._workflow.name}", pin {self._workflow.pin}',
            "workflow": self._workflow.to_dict(),
            "input": self._input,
            "script": self._script(),
            "expected": self.observation(ending),
        }
        if limits.questions_per_request != usual.questions_per_request:
            case["limits"] = {"maxQuestionsPerRequest": limits.questions_per_request}
        recording = {
            "requests": dict(sorted(self.requests.items())),
            "limits": {
                k: v for k in _SHAPING_LIMITS if (v := getattr(limits, k)) != getattr(usual, k)
            },
            "sop": self.host.sop,
            "approved": list(self._approved),
            "stoppedIn": self._stopped_in,
        }
        return case | {"recording": {key: value for key, value in recording.items() if value}}

    def save(self, path: FilePath, ending: RunResult[Any] | errors.WorkflowError) -> list[str]:
        """Writes the case and replays it. Gives the differences, of which there should be none."""
        file = Path(path).absolute()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(pretty(self.case(ending)) + "\n", encoding="utf-8")
        return run_case(load_case(file)).differences


def _entry(turns: list[JsonObject]) -> JsonObject:
    """A runner that does not know `turns` is given the last of them."""
    if {"review", "reject"} & turns[-1].keys():  # a refusal, or a lost verdict, ended the step
        turns = [*turns, _CANCELLED]
    entry = turns[-1].copy()
    if type(report := entry.get("submission")) is dict and list(report) == ["report_markdown"]:
        entry["markdown"] = report["report_markdown"]
    return entry if len(turns) == 1 else {**entry, "turns": turns}


def _plain(value: object) -> Any:
    with suppress(NotJsonError):
        return import_value(value)
    return None


@dataclasses.dataclass(frozen=True, slots=True)
class _Overheard:
    """Notes the candidates that an agent has reviewed before it submits."""

    conversation: Conversation
    turns: list[JsonObject]

    async def review(self, candidate: Any) -> Review:
        self.turns.append({"review": _plain(candidate)})
        return await self.conversation.review(candidate)

    def reject(self, problem: str) -> None:
        self.turns.append({"reject": problem})
        self.conversation.reject(problem)

    def begin_turn(self) -> None:
        self.conversation.begin_turn()

    def report(self, usage: JsonObject, model: str | None, provider: str | None) -> None:
        self.conversation.report(usage, model, provider)
