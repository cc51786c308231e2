"""One request to a judge."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import Any, Literal

from agentrun_core.document.fields import ProviderFields
from agentrun_core.document.questions import Questions
from agentrun_core.document.templates import as_text, compile_strict
from agentrun_core.document.values import JsonObject, NotJsonError, import_value
from agentrun_core.errors import ProviderError, ToolRefusedError
from agentrun_core.execution.answers import checked_answers
from agentrun_core.execution.budget import UNLIMITED
from agentrun_core.execution.context import Strand
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.prompt_state import cleaned_evidence
from agentrun_core.execution.signals import Escalated
from agentrun_core.host.requests import Escalation, JudgeRequest
from agentrun_core.host.workspace import resolve_inside

AskerKind = Literal["judge", "pick", "sift", "route", "ask"]

_HOST_DEFAULTS = ProviderFields.model_construct()


class Asker:
    """How one node asks its questions."""

    def __init__(
        self,
        kind: AskerKind,
        fields: ProviderFields = _HOST_DEFAULTS,
        *,
        label_suffix: str = "",
        takes_refusal: bool = False,
    ) -> None:
        self._kind = kind
        self._fields = fields
        self._images = compile_strict(fields.images) if fields.images else None
        self._label_suffix = label_suffix
        self._takes_refusal = takes_refusal

    async def ask(
        self,
        strand: Strand,
        visit: Visit,
        state: JsonObject,
        questions: Questions,
        *,
        holds_slot: bool = False,
    ) -> JsonObject:
        """Gives `{answers, evidence?}`, checked. A refusal or a lost answer escalates."""
        context, fields = strand.context, self._fields
        provider = context.host.provider_for(fields.provider)
        judge = provider.judge if provider else context.host.judge
        assert judge is not None
        timeouts = [(fields.timeout_ms or 0) / 1000, provider.timeout_s if provider else 0]
        request = JudgeRequest(
            kind=self._kind,
            label=visit.label + self._label_suffix,
            execution_path=visit.path,
            item=visit.item,
            provider=fields.provider,
            model=fields.model,
            evidence=fields.evidence,
            timeout_s=min(filter(None, timeouts), default=None),
            images=self._image_files(strand),
            _state=state,
            _questions=questions,
            _charge=partial(context.budget.charge, visit),
        )
        async with UNLIMITED if holds_slot else context.budget.slot:
            strand.boundary()
            context.budget.count(visit, "judge_calls")
            try:
                async with asyncio.timeout(request.timeout_s) if request.timeout_s else UNLIMITED:
                    raw = await strand.call(visit, judge, request)
            except (TimeoutError, ProviderError) as error:
                if isinstance(error, ProviderError) and error.code != "outcome_unknown":
                    raise
                summary = "The judge was asked, and its answer was lost. It is not asked again."
                raise _undecided(strand, visit, "decision_interrupted", summary) from error
        return self._checked(strand, visit, raw, questions)

    def _image_files(self, strand: Strand) -> dict[str, str]:
        if self._images is None:
            return {}
        folder = strand.context.workspace.folder
        try:
            references = self._images(strand.state).items()
            return {token: str(resolve_inside(folder, as_text(path))) for token, path in references}
        except ToolRefusedError as error:
            raise ProviderError("invalid_request", f"image {error.detail}") from None

    def _checked(self, strand: Strand, visit: Visit, raw: Any, questions: Questions) -> JsonObject:
        try:
            reply = import_value(raw)
        except NotJsonError as error:
            message = f"the reply {error}"
            raise ProviderError("invalid_response", message, reason="answers_shape") from None
        reply = reply if type(reply) is dict else {}
        usage = reply["usage"] if type(reply.get("usage")) is dict else {}
        strand.context.budget.charge(visit, {**usage, "cost_usd": reply.get("cost_usd")})
        if self._fields.provider:
            visit.facts["provider"] = self._fields.provider
        if isinstance(reply.get("model"), str):
            visit.facts.setdefault("model", reply["model"])
        answers = checked_answers(reply.get("answers"), questions)
        if not self._takes_refusal and any(a["type"] == "refusal" for a in answers.values()):
            raise _undecided(strand, visit, "decision_refused", "The judge refused to answer.")
        evidence = [] if self._fields.evidence == "off" else cleaned_evidence(reply.get("evidence"))
        if self._fields.evidence == "required" and not evidence:
            raise ProviderError("invalid_response", "evidence is required, and the reply has none")
        ordered = {name: answers[name] for name in questions}
        return {"answers": ordered, "evidence": evidence} if evidence else {"answers": ordered}


def _undecided(strand: Strand, visit: Visit, kind: str, summary: str) -> Escalated:
    return Escalated(Escalation(kind, "decision", summary, visit.label, visit.path, strand.state))
