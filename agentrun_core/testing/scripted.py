"""A host whose every answer comes from a script, by execution path."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from agentrun_core.admission.workflow import Workflow
from agentrun_core.document import nodes as n
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.tree import asker_of, root_of, sop_sections
from agentrun_core.document.values import JsonObject, clone
from agentrun_core.errors import AdapterError, EffectOutcomeUnknownError, FileError, ItemFailure
from agentrun_core.host.host import Host, Provider
from agentrun_core.host.policy import HookContext, Policy
from agentrun_core.host.requests import AgentRequest, JudgeRequest
from agentrun_core.host.tools import Tool, current_call

SECTIONS = ("gen", "judge", "effect", "after", "code")


class Script:
    def __init__(self, script: object) -> None:
        if not isinstance(script, Mapping):
            raise FileError(f"a script should be an object with any of: {', '.join(SECTIONS)}")
        for section, entries in script.items():
            if section not in SECTIONS:
                raise FileError(
                    f'a script has no section "{section}"{did_you_mean(section, SECTIONS)}'
                )
            if not isinstance(entries, dict) or not all(
                isinstance(e, dict) for e in entries.values()
            ):
                raise FileError(f"script.{section} should map execution paths to objects")
        self._sections: Mapping[str, dict[str, JsonObject]] = script

    def _entry(self, section: str, path: str) -> JsonObject:
        entry = self._sections.get(section, {}).get(path)
        if entry is None:
            raise AdapterError(f'the script has no entry for "{path}" under "{section}"')
        if not (message := entry.get("throw")):
            return entry
        if entry.get("unknown"):
            raise EffectOutcomeUnknownError("the script lost this call's outcome", detail=message)
        if code := entry.get("itemFailure"):
            raise ItemFailure(code, message)
        raise AdapterError("the script fails this step", detail=message)

    async def agent(self, request: AgentRequest) -> Any:
        entry = self._entry("gen", request.execution_path)
        if request.kind == "report":
            return {"report_markdown": entry.get("markdown")}
        return entry.get("submission")

    async def judge(self, request: JudgeRequest) -> Any:
        entry = self._entry("judge", request.execution_path)
        if request.kind != "sift":
            return {"answers": entry.get("answers")}
        answers = {}
        scripted = entry.get("items", [])
        for position, item in enumerate(request.state["items"]):
            index = int(item["id"].removeprefix("item_"))
            given = scripted[index].get("answers", {}) if index < len(scripted) else {}
            answers.update({f"{position}.{name}": answer for name, answer in given.items()})
        return {"answers": {name: answers[name] for name in request.questions if name in answers}}

    async def effect(self, /, *_request: object, **_arguments: object) -> Any:
        return self._entry("effect", current_call().execution_path).get("result")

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


def scripted_host(workflow: Workflow[Any, Any], script: object, **overrides: Any) -> Host:
    """A host with every tool, provider and SOP heading that the workflow names.

    The overrides are fields of `Host`.
    """
    answers = Script(script)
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
        "policy": answers.policy(),
        # A scripted shell call makes no file to deliver.
        "deliver": not any(isinstance(node, n.FileArtifact) for node in nodes),
    }
    return Host(**(fields | overrides))
