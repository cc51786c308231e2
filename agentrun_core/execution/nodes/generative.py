"""The nodes that a model writes, and the file artifact that stands in a report's place."""

from __future__ import annotations

import json

from agentrun_core.document import nodes as n
from agentrun_core.document.schemas import REPORT_SCHEMA
from agentrun_core.document.templates import compile_strict
from agentrun_core.document.tree import host_request, result_key, sop_sections
from agentrun_core.document.values import JsonObject
from agentrun_core.execution.context import Strand
from agentrun_core.execution.conversation import Conversation
from agentrun_core.execution.nodes.base import Compiler, Plan
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.prompt_state import prompt_state
from agentrun_core.execution.replay import once
from agentrun_core.execution.verification import Verifier

_SETTINGS = ("instructions", "tier", "effort", "thinking", "budget_usd", "max_turns", "context")


class GenerativePlan(Plan[n.Agent | n.Decide | n.Extract | n.Report | n.ProseArtifact]):
    is_step = True

    def compile(self, compiler: Compiler) -> None:
        node = self.node
        self._key = str(result_key(node))
        self.verifier: Verifier | None = None
        if isinstance(node, n.Submitting):
            self.schema = compiler.catalog[node.out]
            if node.verify:
                self.verifier = Verifier(node.verify, self._key, compiler.catalog)
        else:
            self.kind, self.schema = "report", REPORT_SCHEMA
        self.admits_null = '"null"' in json.dumps(self.schema.json)
        self.sop_sections = sop_sections(node)
        profile = host_request(node, "agent")
        self.settings: JsonObject = {
            "kind": self.kind,
            "profile": profile if isinstance(profile, str) else None,
            **{name: value for name, value in vars(node).items() if name in _SETTINGS},
        }
        self._state = prompt_state if node.state is None else compile_strict(node.state)
        declared = self.schema.json.get("properties")
        self._declared = declared.keys() if isinstance(declared, dict) and declared else None

    async def work(self, strand: Strand, visit: Visit) -> None:
        state, key = strand.state, self._key
        shown = self._state(state)
        if self.sop_sections:
            visit.emit("sop.coverage", sections=self.sop_sections)
        result = await once(
            strand, visit, shown, lambda: Conversation(self, strand, visit, shown).submit()
        )
        value = result["value"]
        if self.kind == "report":
            value = value["report_markdown"]
        elif self._declared and type(value) is dict and not value.keys() <= self._declared:
            value = {name: member for name, member in value.items() if name in self._declared}
        state[key] = value
        for sidecar in ("verify", "calls"):
            if sidecar in result:
                state[f"{key}${sidecar}"] = result[sidecar]
        if "host" in result:
            state["$host"] = {**state.get("$host", {}), **result["host"]}
            visit.emit("host.decoded", keys=list(result["host"]))


class FileArtifactPlan(Plan[n.FileArtifact]):
    is_step = True

    def compile(self, compiler: Compiler) -> None:
        path = self.node.path
        self._artifact = {"path": path, "filename": path.rpartition("/")[2], "type": self.node.type}

    async def work(self, strand: Strand, visit: Visit) -> None:
        strand.state["artifact"] = self._artifact.copy()
        visit.emit("artifact.declared", **self._artifact)
