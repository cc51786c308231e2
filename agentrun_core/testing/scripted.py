"""A host whose every answer comes from a script, by execution path."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Mapping
from typing import Any, Protocol

from agentrun_core.admission.workflow import Workflow
from agentrun_core.document import nodes as n
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.tree import asker_of, root_of, sop_sections
from agentrun_core.document.values import JsonObject, clone
from agentrun_core.errors import AdapterError, FileError, ProviderError
from agentrun_core.host.host import Host, Provider
from agentrun_core.host.policy import HookContext, Policy
from agentrun_core.host.requests import AgentRequest, JudgeRequest
from agentrun_core.host.tools import Tool, current_call
from agentrun_core.testing.failures import failure_of, fault_in

SECTIONS = ("gen", "judge", "effect", "after", "code")

_CANCELLATION_SECONDS = 30
_WRITE_CANCELLATION_SECONDS = 3  # a write is never cancelled, so it has to give up by itself


class Answers(Protocol):
    """What stands in for every model, judge and tool of a host."""

    async def agent(self, request: AgentRequest) -> Any: ...

    async def judge(self, request: JudgeRequest) -> Any: ...

    async def effect(self, /, *_request: object, **_arguments: object) -> Any: ...


class Script:
    def __init__(self, script: object, stopped_in: tuple[str, ...] = ()) -> None:
        """`stopped_in` has the path prefixes below which a recorded run cancelled steps."""
        self._sections = _checked(script)
        self._stopped_in = stopped_in
        self._taken: Counter[tuple[str, str]] = Counter()

    async def _next(self, section: str, path: str, asker: str) -> JsonObject:
        """The entry, or the next of its `turns`. The last one repeats."""
        entry = self._sections.get(section, {}).get(path)
        if entry is None:
            await self._await_cancellation(section, path)
            raise AdapterError(f'the script has no entry for "{path}" under "{section}"')
        if turns := entry.get("turns"):
            entry = turns[min(self._taken[section, asker], len(turns) - 1)]
            self._taken[section, asker] += 1
        if entry.get("cancelled"):
            await self._await_cancellation(section, path)
        if entry.get("throw"):
            raise failure_of(entry)
        return entry

    async def _await_cancellation(self, section: str, path: str) -> None:
        if path.startswith(self._stopped_in):
            writes = section == "effect" and current_call().effect == "write"
            await asyncio.sleep(_WRITE_CANCELLATION_SECONDS if writes else _CANCELLATION_SECONDS)
            raise ProviderError("aborted", "the recorded run stopped before this step's answer")

    async def agent(self, request: AgentRequest) -> Any:
        path = request.execution_path
        if not request.feedback:
            del self._taken["gen", path], self._taken["judge", path]
        while True:
            turn = await self._next("gen", path, path)
            if "review" in turn:
                await request.review(turn["review"])
            elif "reject" in turn:
                request.reject(str(turn["reject"]))
            elif request.kind == "report" and "markdown" in turn:
                return {"report_markdown": turn["markdown"]}
            else:
                return turn.get("submission")

    async def judge(self, request: JudgeRequest) -> Any:
        entry = await self._next("judge", request.execution_path, request.execution_path)
        if request.kind != "sift":
            return {"answers": entry.get("answers"), "evidence": entry.get("evidence")}
        answers, evidence = {}, []
        scripted = entry.get("items", [])
        for position, index in enumerate(sifted_indexes(request)):
            item = scripted[index] if index < len(scripted) else {}
            answers.update({f"{position}.{k}": v for k, v in item.get("answers", {}).items()})
            evidence += item.get("evidence", [])
        if not answers:
            await self._await_cancellation("judge", request.execution_path)
        asked = {name: answers[name] for name in request.questions if name in answers}
        return {"answers": asked, "evidence": evidence}

    async def effect(self, /, *_request: object, **_arguments: object) -> Any:
        call = current_call()
        return (await self._next("effect", call.execution_path, call.idempotency_key)).get("result")

    def policy(self) -> Policy:
        submissions, patches = self._sections.get("gen", {}), self._sections.get("after")

        def decode(raw: Any, context: HookContext) -> JsonObject:
            return {"value": raw, "host": submissions[context.execution_path].get("host")}

        def after(context: HookContext) -> JsonObject | None:
            return clone((patches or {}).get(context.execution_path))

        decodes = any("host" in entry for entry in submissions.values())
        return Policy(
            decode_submission=decode if decodes else None,
            after_node=None if patches is None else after,
        )


def sifted_indexes(request: JudgeRequest) -> list[int]:
    """Where the items of one sift request stand in the whole list."""
    return [int(item["id"].removeprefix("item_")) for item in request.state["items"]]


def _checked(script: object) -> Mapping[str, dict[str, JsonObject]]:
    if not isinstance(script, Mapping):
        raise FileError(f"a script should be an object with any of: {', '.join(SECTIONS)}")
    for section, entries in script.items():
        if section not in SECTIONS:
            raise FileError(f'a script has no section "{section}"{did_you_mean(section, SECTIONS)}')
        if not isinstance(entries, dict) or not _are_objects(list(entries.values())):
            raise FileError(f"script.{section} should map execution paths to objects")
        for path, entry in entries.items() if section != "after" else ():
            if fault := _entry_fault(entry):
                raise FileError(f'script.{section}["{path}"]: {fault}')
    return script


def _are_objects(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, dict) for value in values)


def _entry_fault(entry: JsonObject) -> str | None:
    turns = entry.get("turns", [])
    if not _are_objects(turns):
        return "`turns` should be a list of objects"
    for turn in (entry, *turns):
        if "error" in turn and (fault := fault_in(turn["error"])):
            return f"`error` {fault}"
        items = turn.get("items", [])
        if not _are_objects(items) or not all(
            isinstance(item.get("answers", {}), dict) and isinstance(item.get("evidence", []), list)
            for item in items
        ):
            return "`items` should be a list of objects, each with an object of `answers`"
    if {"review", "reject"} & (turns[-1] if turns else entry).keys():
        return "a `review` or a `reject` belongs in `turns`, and cannot be the last of them"
    return None


def scripted_host(workflow: Workflow[Any, Any], script: object, **overrides: Any) -> Host:
    """A host that answers from a script, and never waits. The overrides are fields of `Host`."""
    answers = Script(script)
    return host_on(answers, workflow, **{"policy": answers.policy(), **overrides})


def host_on(answers: Answers, workflow: Workflow[Any, Any], **overrides: Any) -> Host:
    """A host with every tool, provider and SOP heading that the workflow names."""
    nodes = [place.node for place in root_of(workflow.document).walk()]
    provider = Provider(answers.judge, evidence=True, images=True)
    providers = {asker.provider or "script" for asker in map(asker_of, nodes) if asker}
    fields: JsonObject = {
        "agent": answers.agent,
        "judge": answers.judge,
        "providers": dict.fromkeys(providers, provider),
        "tools": {
            node.tool: Tool(answers.effect, effect="read")
            for node in nodes
            if isinstance(node, n.ToolCall)
        },
        "shell": answers.effect,
        "executor": answers.effect,
        "forks": True,
        "sop": "\n".join(f"## {name}" for node in nodes for name in sop_sections(node)),
        "waits": False,
        # A scripted shell call makes no file to deliver.
        "deliver": not any(isinstance(node, n.FileArtifact) for node in nodes),
    }
    return Host(**(fields | overrides))
