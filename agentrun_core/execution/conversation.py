"""One generative step, from the first request to a submission that counts."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from agentrun_core.document import nodes as n
from agentrun_core.document.schemas import Schema
from agentrun_core.document.sop import sop_section
from agentrun_core.document.values import (
    ABSENT,
    JsonObject,
    NotJsonError,
    clone,
    equal,
    import_value,
)
from agentrun_core.errors import (
    AgentInterruptedError,
    LimitExceededError,
    WorkflowOutputInvalidError,
    WorkflowVerificationError,
)
from agentrun_core.execution.context import Strand
from agentrun_core.execution.hooks import hook_context, hook_object, run_hook
from agentrun_core.execution.null_repair import repair_nulls
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.signals import Halted
from agentrun_core.execution.toolbox import Toolbox
from agentrun_core.host.grants import grant_for
from agentrun_core.host.requests import AgentRequest, Review

if TYPE_CHECKING:
    from agentrun_core.execution.nodes.generative import GenerativePlan

logger = logging.getLogger(__name__)


class Conversation:
    def __init__(
        self, plan: GenerativePlan, strand: Strand, visit: Visit, state: JsonObject
    ) -> None:
        self._plan = plan
        self._strand = strand
        self._visit = visit
        self._state = state
        self._context = context = strand.context
        self._tools = Toolbox(strand, visit, grant_for(plan.node, context.host))
        self._schema = plan.schema
        if widen := context.host.policy.submission_schema:
            wider = run_hook(widen, clone(plan.schema.json), hook_context(strand, visit))
            self._schema = Schema(hook_object(wider, "submission_schema"))
        self._repairs = 0
        self._turns = 0
        self._turn_is_open = False
        self._drives: list[JsonObject] = []
        self._verified: Any = ABSENT

    async def submit(self) -> JsonObject:
        """Gives `value`, and `host`, `verify` and `calls` where the step has them."""
        supplied = self._supplied_after_interruption()
        try:
            if supplied is ABSENT:
                result = await self._converse()
            elif problems := (result := self._examine(supplied)).get("problems"):
                summary = "the submission given to `reconcile` does not fit; reconcile again"
                raise WorkflowOutputInvalidError(summary, problems)
        finally:
            self._tools.revoke_all()
        if self._plan.verifier:
            if not await self._drive(result["value"], holds_slot=False):
                raise self._unverified(result["value"])
            answers = self._drives[-1]["sidecar"]["answers"]
            result["verify"] = {"drives": self._drives, "answers": answers}
        if self._context.host.record_calls:
            result["calls"] = self._tools.calls
        return result

    def _supplied_after_interruption(self) -> Any:
        journal, path = self._context.journal, self._visit.path
        if journal is None or path not in journal.history.writes:
            return ABSENT
        if path in journal.history.submissions:
            return journal.history.submissions[path]
        if writes := journal.history.open_writes(path):
            listing = ", ".join(f"{write.claim['tool']} ({write.outcome})" for write in writes)
            raise AgentInterruptedError(
                f"the agent wrote and did not submit, and a new one would not know it; its writes: "
                f"{listing}{self._context.advice(path, by_agent=True)}"
            )
        return ABSENT

    async def _converse(self) -> JsonObject:
        feedback: list[str] = []
        previous = None
        while True:
            repair = self._visit.part("repair", repair=self._repairs) if feedback else None
            with repair or nullcontext():
                raw = await self._ask(self._request(feedback, previous))
            result = self._examine(raw)
            if "problems" not in result:
                return result
            feedback, previous = result["problems"], result.get("value")
            self._spend_repair(feedback)
            if self._tools.writes:
                self._tools.revoke_writes()  # a fresh call does not know what the last one wrote

    async def _ask(self, request: AgentRequest) -> Any:
        context = self._context
        agent = context.host.agent_for(request.profile)
        assert agent is not None
        async with context.budget.slot:
            self._strand.boundary()
            self._turn_is_open = False
            self.begin_turn()
            context.budget.count(self._visit, "agent_calls")
            self._turn_is_open = True  # an adapter's first turn is this same one
            try:
                raw = await self._strand.call(self._visit, agent, request)
            except Exception:
                if self._tools.fatal is None:
                    raise
            except BaseExceptionGroup as group:  # the agent called its tools in a task group
                if group.subgroup(Halted) is None:
                    raise
                raise Halted from None
        if self._tools.fatal:
            raise self._tools.fatal
        return raw

    def _request(self, feedback: list[str], previous: Any) -> AgentRequest:
        visit = self._visit
        return AgentRequest(
            label=visit.label,
            execution_path=visit.path,
            item=visit.item,
            system=self._system(),
            tools=self._tools,
            feedback=list(feedback),
            previous=previous,
            _state=self._state,
            _schema=self._schema,
            _conversation=self,
            **self._plan.settings,
        )

    def _system(self) -> list[str]:
        host = self._context.host
        sop = "\n\n".join([sop_section(host.sop, name) or "" for name in self._plan.sop_sections])
        blocks = [sop, host.skill, self._plan.node.instructions]
        if more := host.policy.system_blocks:
            blocks += run_hook(more, hook_context(self._strand, self._visit)) or ()
        return [block for block in blocks if block]

    def _examine(self, raw: Any) -> JsonObject:
        """Gives `value` with `host` or with `problems`."""
        try:
            value = import_value(raw)
        except NotJsonError as error:
            return {"problems": [f"the submission {error}"]}
        if self._plan.admits_null or self._schema is not self._plan.schema:
            repair_nulls(value, self._schema.json, self._schema.json)
        result = {"value": value}
        problems = self._schema.problems(value)
        decode = self._context.host.policy.decode_submission
        if not problems and decode:
            parts = run_hook(decode, value, hook_context(self._strand, self._visit))
            parts = hook_object(parts, "decode_submission")
            result = {"value": parts.get("value")}
            if parts.get("host"):
                result["host"] = hook_object(parts["host"], "decode_submission")
        if not problems and (decode or self._schema is not self._plan.schema):
            problems = self._plan.schema.problems(result["value"])
        return {**result, "problems": problems} if problems else result

    def _spend_repair(self, problems: list[str]) -> None:
        if self._repairs >= self._context.limits.repairs:
            summary = f"the submission does not fit its schema after {self._repairs} repairs"
            raise WorkflowOutputInvalidError(summary, problems)
        self._repairs += 1
        self._visit.facts["repairs"] = self._repairs
        self._visit.emit("submission.rejected", repair=self._repairs, problems=problems)

    async def _drive(self, candidate: Any, *, holds_slot: bool) -> bool:
        verifier = self._plan.verifier
        assert verifier is not None
        if equal(candidate, self._verified):
            return True
        if len(self._drives) < verifier.max_drives:
            number = self._visit.facts["drives"] = len(self._drives) + 1
            drive = await verifier.drive(
                self._strand, self._visit, candidate, number, holds_slot=holds_slot
            )
            self._drives.append(drive)
            self._verified = candidate if drive["accepted"] else ABSENT
            if drive["accepted"] or number < verifier.max_drives:
                return bool(drive["accepted"])
        raise self._unverified(candidate)

    def _unverified(self, candidate: Any) -> WorkflowVerificationError:
        last = self._drives[-1]
        failing = ", ".join(last["doubted"] + last["unmet"]) or "it changed after the last drive"
        summary = f"the submission was not verified in {len(self._drives)} drives: {failing}"
        return WorkflowVerificationError(summary, candidate=candidate, drives=self._drives)

    @contextmanager
    def _binding(self) -> Iterator[None]:
        """What is raised in here ends the step, even if the agent catches it."""
        if self._tools.fatal:
            raise self._tools.fatal
        try:
            yield
        except Exception as error:
            self._tools.fatal = self._tools.fatal or error
            raise

    async def review(self, candidate: Any) -> Review:
        with self._binding():
            result = self._examine(candidate)
            if problems := result.get("problems"):
                self._repair_in_place(problems)
                return Review(False, "\n- ".join(["The submission does not fit:", *problems]))
            verifier = self._plan.verifier
            if verifier and not await self._drive(result["value"], holds_slot=True):
                return Review(False, verifier.objections(self._drives[-1]))
        return Review(True)

    def reject(self, problem: str) -> None:
        with self._binding():
            self._repair_in_place([problem])

    def _repair_in_place(self, problems: list[str]) -> None:
        self._spend_repair(problems)
        with self._visit.part("repair", repair=self._repairs):
            pass  # the agent's next turn does the work; observers still see each repair

    def begin_turn(self) -> None:
        if self._turn_is_open:
            self._turn_is_open = False
            return
        with self._binding():
            self._check_node_limits()
            self._context.budget.check_model_spend()
        self._turns += 1

    def _check_node_limits(self) -> None:
        node, breach = self._plan.node, None
        if isinstance(node, n.Agent):
            if node.max_turns is not None and self._turns >= node.max_turns:
                breach = LimitExceededError("max_turns", node.max_turns, "the node's max_turns")
            elif node.budget_usd and self._visit.usage.get("cost_usd", 0) >= node.budget_usd:
                breach = LimitExceededError("budget_usd", node.budget_usd, "the node's budget_usd")
        if breach is None and self._turns >= self._context.limits.turns:
            breach = self._context.budget.breach("turns")
        if breach:
            breach.item_failure = True  # it is this step's own limit, not the run's
            raise breach

    def report(self, usage: JsonObject, model: str | None, provider: str | None) -> None:
        self._context.budget.charge(self._visit, usage)
        capped = self._context.limits.cost_usd or self._plan.settings.get("budget_usd")
        if capped and usage["cost_usd"] is None and self._turns == 1:
            logger.warning(
                'Step "%s" has a cost limit that cannot hold: the price of %s is unknown',
                *(self._visit.label, model or "its model"),
            )
        self._visit.facts.update({k: v for k, v in (("model", model), ("provider", provider)) if v})
