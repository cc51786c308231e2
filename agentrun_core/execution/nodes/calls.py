"""The `call` node: retries, polls, and what the journal allows to be sent again."""

from __future__ import annotations

import time
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from typing import Any, get_args

from agentrun_core.document import nodes as n
from agentrun_core.document.fields import is_relative_path
from agentrun_core.document.schemas import SHELL_RESULT_SCHEMA
from agentrun_core.document.templates import as_text, compile_strict
from agentrun_core.document.values import ABSENT, JsonObject, clone
from agentrun_core.errors import (
    EffectFailure,
    EffectOutcomeUnknownError,
    RetryClass,
    ToolRefusedError,
    WorkflowOutputInvalidError,
)
from agentrun_core.execution.context import RunContext, Strand
from agentrun_core.execution.dispatch import Dispatch, Flight, invalid_result
from agentrun_core.execution.nodes.base import Compiler, Plan
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.predicates import compile_predicate
from agentrun_core.execution.replay import keep, once, recall, require_same_request
from agentrun_core.execution.toolbox import Toolbox, tool_arguments
from agentrun_core.host.calling import call
from agentrun_core.host.grants import grant_for, write_grants
from agentrun_core.host.requests import ExecutorRequest, ShellRequest
from agentrun_core.journal.history import Write
from agentrun_core.journal.log import Journal
from agentrun_core.journal.owners import is_alive

_FIRST_WAIT_SECONDS = 0.05


class CallPlan(Plan[n.ToolCall | n.ExecutorCall | n.ShellCall]):
    is_step = True

    def compile(self, compiler: Compiler) -> None:
        node = self.node
        if isinstance(node, n.ShellCall):
            self._schema = SHELL_RESULT_SCHEMA
            self._request = compile_strict({"env": node.env or {}, "produces": node.produces or []})
        else:
            self._schema = compiler.catalog[node.out]
            given = node.args if isinstance(node, n.ToolCall) else node.input
            self._request = compile_strict(given or {})
        self._retry = node.retry or n.Retry.model_construct(attempts=1)
        self._retried = frozenset(
            get_args(RetryClass) if self._retry.on is None else self._retry.on
        )
        if node.poll:
            self._until = compile_predicate(node.poll.until)
            self._fail_when = (
                compile_predicate(node.poll.fail_when) if node.poll.fail_when else None
            )

    async def work(self, strand: Strand, visit: Visit) -> None:
        request = self._request(strand.state)
        dispatch = self._dispatch(strand, visit, request)
        visit.facts.update(tool=dispatch.tool, effect=dispatch.effect)
        send = self._poll if self.node.poll else self._send
        result = await once(strand, visit, request, lambda: send(strand, visit, dispatch))
        strand.state[self.node.as_] = result

    def _dispatch(self, strand: Strand, visit: Visit, request: JsonObject) -> Dispatch:
        node, context = self.node, strand.context
        if isinstance(node, n.ToolCall):
            tool = context.host.declared_tools[node.tool]
            return Dispatch(
                *(node.tool, tool.effect, tool.fn),
                lambda: tool_arguments(context, node, tool, request),
                *(request, self._schema, visit.path),
                conversion=tool.conversion,
            )
        if isinstance(node, n.ShellCall):
            assert context.host.shell is not None
            return Dispatch(
                *("shell", "write", context.host.shell),
                lambda: ((_shell_request(context, node, visit, request),), {}),
                *(request, self._schema, visit.path),
            )

        async def execute() -> Any:
            assert context.host.executor is not None
            tools = Toolbox(strand, visit, grant_for(node, context.host))
            program = ExecutorRequest(
                label=visit.label,
                execution_path=visit.path,
                item=visit.item,
                code=node.code,
                schema=clone(self._schema.json),
                tools=tools,
                _state=request,
            )
            try:
                result = await call(context.host.executor, program)
            except EffectFailure as failure:
                failure.changed = failure.changed or bool(tools.writes)
                raise tools.fatal or failure  # noqa: B904 (a fatal error has its cause)
            finally:
                tools.revoke_all()
            if tools.fatal:
                raise tools.fatal
            return result

        return Dispatch(
            "executor", "write", execute, lambda: ((), {}), request, self._schema, visit.path
        )

    async def _send(
        self, strand: Strand, visit: Visit, dispatch: Dispatch, ends: float | None = None
    ) -> Any:
        """One full cycle of attempts, unless the journal knows how the call went."""
        context, node = strand.context, self.node
        if context.journal and visit.path in context.journal.history.writes:
            known = await self._known_result(strand, visit, dispatch)
            if known is not ABSENT:
                return known
        attempt = 1
        while True:
            part = visit.part("attempt", attempt=attempt) if node.retry or node.poll else None
            try:
                async with context.budget.slot:
                    with part or nullcontext():
                        visit.emit("effect.attempt", attempt=attempt)
                        flight = Flight(strand, part or visit, dispatch, attempt)
                        result = await flight.fly(min(node.deadline_s, _left(ends)))
                        (part or visit).carry(dispatch.request, result)
                        return result
            except EffectFailure as failure:
                again = self._may_retry(failure, dispatch, attempt)
                visit.emit("effect.failed", attempt=attempt, code=failure.code, retrying=again)
                if again:
                    strand.boundary()
                    await _pause(context, min(attempt * self._retry.backoff_s, _left(ends)))
                if not again or not _left(ends):
                    raise
            attempt = visit.facts["attempts"] = attempt + 1

    def _may_retry(self, failure: EffectFailure, dispatch: Dispatch, attempt: int) -> bool:
        named = failure.retry_class in self._retried or failure.code in self._retried
        if attempt >= self._retry.attempts or not named:
            return False
        exited = isinstance(self.node, n.ShellCall) and failure.retry_class == "exit"
        if dispatch.effect == "write" and failure.changed and not exited:
            failure.summary += ", and is not retried: it is a write that may have happened"
            return False
        return True

    async def _known_result(self, strand: Strand, visit: Visit, dispatch: Dispatch) -> Any:
        context, journal = strand.context, strand.context.journal
        assert journal is not None
        write = journal.history.writes[visit.path].get(str(dispatch.id))
        if write is None:
            return ABSENT
        require_same_request(write.claim, context.fingerprints.of(dispatch.request))
        if write.outcome == "unknown":
            await self._await_rival(strand, journal, write)
        if write.outcome == "unchanged":
            return ABSENT
        if write.outcome == "invalid":
            raise invalid_result(dispatch.tool, write.value)
        if write.outcome == "unknown":
            raise EffectOutcomeUnknownError(
                f"the write {dispatch.tool} was sent by an earlier attempt and may have happened, "
                f"so it is not sent again{context.advice(visit.path, by_agent=False)}",
                idempotency_key=write.claim["key"],
            )
        if problems := self._schema.problems(write.value):
            summary = "the result given to `reconcile` does not fit its schema; reconcile again"
            error = WorkflowOutputInvalidError(summary, problems)
            error.item_failure = False
            raise error
        return write.value

    async def _await_rival(self, strand: Strand, journal: Journal, write: Write) -> None:
        """A superseded attempt that is still alive reports how the writes that it sent went."""
        ends, wait = time.monotonic() + self.node.deadline_s, _FIRST_WAIT_SECONDS
        while True:
            alive = any(map(is_alive, journal.history.dead))
            await journal.refresh()
            if write.outcome != "unknown" or not alive or not _left(ends):
                return
            await strand.context.sleep(min(wait, _left(ends)))
            strand.boundary()
            wait *= 2

    async def _poll(self, strand: Strand, visit: Visit, dispatch: Dispatch) -> Any:
        context, poll = strand.context, self.node.poll
        assert poll is not None
        if clock := recall(context, f"{visit.path}#clock"):
            started = clock["value"]
        else:
            keep(context, f"{visit.path}#clock", started := time.time())
            if context.journal:
                await context.journal.flush()
        ends = time.monotonic() + poll.deadline_s - (time.time() - started)
        sent = context.journal.history.writes.get(visit.path, {}) if context.journal else {}
        for check in count(1):
            this_check = replace(dispatch, id=f"{visit.path}#{check}")
            if this_check.id not in sent or sent[this_check.id].outcome == "unchanged":
                wait = poll.interval_s if check > 1 else 0
                if _left(ends) <= wait:
                    break
                strand.boundary()
                ends -= await _pause(context, wait)
            result = await self._send(strand, visit, this_check, ends)
            visit.facts["checks"] = check
            visit.emit("effect.poll", check=check)
            if self._fail_when and self._fail_when(result):
                raise EffectFailure(f"check {check} met the poll's fail_when")
            if self._until(result):
                return result
        message = f"the poll's `until` did not hold within {poll.deadline_s:g} s"
        raise EffectFailure(message, retry_class="timeout")


async def _pause(context: RunContext, seconds: float) -> float:
    """Gives the time that was skipped, on a host that does not wait."""
    waited = seconds if context.host.waits else 0
    await context.sleep(waited)
    return seconds - waited


def _left(ends: float | None) -> float:
    return float("inf") if ends is None else max(0.0, ends - time.monotonic())


def _shell_request(
    context: RunContext, node: n.ShellCall, visit: Visit, request: JsonObject
) -> ShellRequest:
    produces = [as_text(path) for path in request["produces"]]
    for path in produces:
        if not is_relative_path(path):
            raise ToolRefusedError(f"{path!r} is outside the workspace", code="effect_path_escape")
        context.workspace.writable(path, write_grants(node, context.host))
    return ShellRequest(
        label=visit.label,
        execution_path=visit.path,
        item=visit.item,
        command=node.command,
        env={name: as_text(value) for name, value in request["env"].items()},
        produces=produces,
        polled=node.poll is not None,
        _state=request,
    )
