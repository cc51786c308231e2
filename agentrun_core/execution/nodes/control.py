"""Nodes that decide what runs next: chain, loop, escalate and the two routes."""

from __future__ import annotations

import asyncio

from agentrun_core.document import nodes as n
from agentrun_core.document import predicates as p
from agentrun_core.document.json_text import ordered_keys
from agentrun_core.document.paths import StatePath
from agentrun_core.document.questions import choice_question, yes_no_question
from agentrun_core.document.templates import compile_strict, compile_text
from agentrun_core.document.tree import branch_suffix
from agentrun_core.document.values import (
    ABSENT,
    MAX_DEPTH,
    JsonObject,
    json_type,
    nests_deeper_than,
    trim,
)
from agentrun_core.errors import WorkflowStateError
from agentrun_core.execution import hooks
from agentrun_core.execution.answers import confidence_of, sidecar_of
from agentrun_core.execution.context import Strand
from agentrun_core.execution.fan_out import YIELD_EVERY
from agentrun_core.execution.judging import Asker
from agentrun_core.execution.nodes.base import Compiler, Plan
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.predicates import compile_predicate, count_quotes
from agentrun_core.execution.prompt_state import prompt_state
from agentrun_core.execution.replay import once, recall
from agentrun_core.execution.signals import Escalated
from agentrun_core.host.requests import Escalation


class ChainPlan(Plan[n.Chain]):
    def compile(self, compiler: Compiler) -> None:
        self.steps = [(f"/steps/{i}", step) for i, step in enumerate(compiler.children(self.place))]

    async def run(self, strand: Strand, path: str, parent: Visit) -> None:
        if on_visit := strand.context.host.policy.on_visit:
            hooks.run_hook(on_visit, hooks.context_at(strand, self.place, path))
        for suffix, step in self.steps:
            await step.run(strand, path + suffix, parent)

    async def work(self, strand: Strand, visit: Visit) -> None:
        await self.run(strand, visit.path, visit)


class Gate:
    """A loop's `until` or an escalate's `when`."""

    def __init__(self, predicate: p.Predicate) -> None:
        self._predicate = predicate
        if isinstance(predicate, p.Ask):
            criteria = predicate.criteria and vars(predicate.criteria)
            self._questions = {"holds": yes_no_question(trim(predicate.instructions), criteria)}
            self._state = (
                prompt_state if predicate.state is None else compile_strict(predicate.state)
            )
            self._asker = Asker("ask", predicate)
        else:
            self._test = compile_predicate(predicate)

    async def holds(self, strand: Strand, visit: Visit) -> bool:
        if not isinstance(self._predicate, p.Ask):
            return self._test(strand.state)
        with visit.part("decision") as decision:
            state = self._state(strand.state)
            reply = await once(
                strand,
                decision,
                state,
                lambda: self._asker.ask(strand, decision, state, self._questions),
            )
            measure = {"p_yes": reply["answers"]["holds"]["noul"], "gte": self._predicate.gte}
            decision.facts.update(measure)
            decision.emit("ask.evaluated", **measure)
        visit.facts.update(measure)
        return bool(measure["p_yes"] >= measure["gte"])

    def describe(self, state: JsonObject) -> JsonObject:
        path = vars(self._predicate).get("path")
        resolved = path is not None and StatePath(path).read(state) is not ABSENT
        detail = {"path": path, "path_resolved": resolved}
        if isinstance(self._predicate, p.QuoteMissing):
            detail["quotes_checked"], detail["quotes_missed"] = count_quotes(self._predicate, state)
        return detail


class LoopPlan(Plan[n.Loop]):
    def compile(self, compiler: Compiler) -> None:
        (self._body,) = compiler.children(self.place)
        self._until = Gate(self.node.until)

    async def work(self, strand: Strand, visit: Visit) -> None:
        passes, met = 0, False
        checked = strand.state.copy()
        while not met and passes < self.node.max_iters:
            with visit.part("pass", f"{visit.path}/iterations/{passes}", index=passes) as this_pass:
                await self._body.run(strand, f"{this_pass.path}/body", this_pass)
                met = await self._until.holds(strand, this_pass)
            passes += 1
            if passes % YIELD_EVERY == 0:
                await asyncio.sleep(0)  # a body that never waits must not starve the event loop
                _require_bounded_depth(strand.state, checked)
        visit.facts.update(reason="condition_met" if met else "bound_reached", iterations=passes)
        visit.emit("loop.exited", **visit.facts)


def _require_bounded_depth(state: JsonObject, checked: JsonObject) -> None:
    """Each value is bounded as it arrives, but a loop can wrap its own last result for ever."""
    for key, value in state.items():
        if checked.get(key) is not value and nests_deeper_than(value, 2 * MAX_DEPTH):
            summary = f'"{key}" has grown deeper than {2 * MAX_DEPTH} levels'
            raise WorkflowStateError(summary, reason="too_deep", path=key)
        checked[key] = value


class EscalatePlan(Plan[n.Escalate]):
    is_checkpointed = False

    def compile(self, compiler: Compiler) -> None:
        self._when = Gate(self.node.when)
        self._summary = compile_text(self.node.summary)

    async def work(self, strand: Strand, visit: Visit) -> None:
        fired = visit.facts["fired"] = await self._when.holds(strand, visit)
        if strand.context.listeners:
            visit.emit("escalate.evaluated", **visit.facts, **self._when.describe(strand.state))
        if not fired:
            return
        answer = recall(strand.context, f"{visit.path}#approval")
        if answer and answer["value"]["approved"]:
            visit.facts["approved"] = True
            return
        node, state = self.node, strand.state
        visit.facts["escalation"] = node.kind
        why = (node.kind, node.stage, self._summary(state))
        raise Escalated(Escalation(*why, visit.label, visit.path, state, visit.source), gate=True)


class ValueRoutePlan(Plan[n.ValueRoute]):
    def compile(self, compiler: Compiler) -> None:
        names = ordered_keys(self.node.branches)
        self._branches = dict(zip(names, compiler.children(self.place), strict=True))
        self._path = StatePath(self.node.value_path)

    async def work(self, strand: Strand, visit: Visit) -> None:
        node, found = self.node, self._path.read(strand.state)
        if json_type(found) not in ("string", "absent"):
            raise self._stuck("route_type", f"should be a string, not {json_type(found)}")
        value: str | None = None if found is ABSENT else found
        fallback = value not in self._branches
        taken = node.otherwise if fallback else value
        if taken is None and value is None:
            raise self._stuck("route_missing", "is absent, and there is no `otherwise`")
        if taken is None:
            why = "names no branch, and there is no `otherwise`"
            raise self._stuck("route_unknown", why, detail=f"{value!r:.100}")
        choice = {"taken": taken, "fallback": fallback}
        visit.facts.update(choice)
        if node.as_:
            strand.state[node.as_] = {"value": value, **choice}
        visit.emit("route.chosen", kind="route", by="value", value=choice, **{"as": node.as_})
        await self._branches[taken].run(strand, visit.path + branch_suffix(taken), visit)

    def _stuck(self, reason: str, why: str, detail: str = "") -> WorkflowStateError:
        path = self._path.text
        return WorkflowStateError(f'"{path}" {why}', reason=reason, path=path, detail=detail)


class JudgedRoutePlan(Plan[n.JudgedRoute]):
    def compile(self, compiler: Compiler) -> None:
        node = self.node
        names = list(ordered_keys(node.branches))
        self._branches = dict(zip(names, compiler.children(self.place), strict=True))
        options = {name: node.branches[name].criteria for name in names}
        self._questions = {"branch": choice_question(trim(node.instructions), options)}
        self._state = compile_strict(node.state)
        self._asker = Asker("route", node, takes_refusal=node.unsure is not None)

    async def work(self, strand: Strand, visit: Visit) -> None:
        node, state = self.node, self._state(strand.state)
        with visit.part("decision") as decision:
            reply = await once(
                strand,
                decision,
                state,
                lambda: self._asker.ask(strand, decision, state, self._questions),
            )
        answer = reply["answers"]["branch"]
        confidence = confidence_of(answer)
        choice = {"branch": answer.get("choice"), "taken": answer.get("choice"), "unsure": False}
        if node.unsure and confidence < node.unsure.gte:
            choice.update(taken=node.unsure.branch, unsure=True)
        if answer["type"] == "refusal":
            choice["refused"] = True
        visit.facts.update(
            choice, confidence=confidence, probabilities=answer.get("probabilities", {})
        )
        if node.as_:
            strand.state[node.as_] = choice
            strand.state[f"{node.as_}$answers"] = sidecar_of(
                reply["answers"], reply.get("evidence")
            )
        visit.emit("route.chosen", kind="route", by="judge", value=choice, **{"as": node.as_})
        taken = choice["taken"]
        await self._branches[taken].run(strand, visit.path + branch_suffix(taken), visit)
