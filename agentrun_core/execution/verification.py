"""`verify`: a judge's check of a candidate submission."""

from __future__ import annotations

from typing import Any

from agentrun_core.document import nodes as n
from agentrun_core.document.questions import questions_of
from agentrun_core.document.schemas import Catalog
from agentrun_core.document.templates import compile_strict
from agentrun_core.document.values import JsonObject, trim
from agentrun_core.execution.answers import sidecar_of
from agentrun_core.execution.context import Strand
from agentrun_core.execution.judging import Asker
from agentrun_core.execution.observers import Visit

_UNFILLED = frozenset(
    {"", "-", "none", "null", "nil", "n/a", "na", "unknown", "not published", "not stated"}
    | {"not available", "not found", "not applicable"}
)


class Verifier:
    def __init__(self, verify: n.Verify, key: str, catalog: Catalog) -> None:
        self.max_drives = verify.max_drives
        self._key = key
        self._questions = questions_of(catalog[verify.out])
        self._state = compile_strict(verify.state or {})
        self._below = (verify.override or n.Override.model_construct()).below
        self._asker = Asker("judge", label_suffix=" (verify)")

    async def drive(
        self, strand: Strand, visit: Visit, candidate: Any, number: int, *, holds_slot: bool
    ) -> JsonObject:
        scope = {**strand.state, "submission": candidate, self._key: candidate}
        state = {**self._state(scope), "submission": candidate}
        reply = await self._asker.ask(strand, visit, state, self._questions, holds_slot=holds_slot)
        fields = candidate if type(candidate) is dict else {}
        yes = {name: a["noul"] for name, a in reply["answers"].items() if a["type"] == "noul"}
        doubted = [k for k, p in yes.items() if _is_filled(fields.get(k)) and p < self._below]
        unmet = [name for name, p in yes.items() if name not in fields and p < 0.5]
        verdict = {"drive": number, "doubted": doubted, "unmet": unmet}
        verdict["accepted"] = not doubted and not unmet
        visit.emit("verify.answered", **verdict)
        return {**verdict, "sidecar": sidecar_of(reply["answers"], reply.get("evidence"))}

    def objections(self, drive: JsonObject) -> str:
        """What to tell the model about a drive that rejected its candidate."""
        lines = [
            f"- {name} is {verdict}: {self._questions[name]['instructions']}"
            for verdict in ("doubted", "unmet")
            for name in drive[verdict]
        ]
        return "\n".join(["A reviewer did not accept the submission:", *lines])


def _is_filled(value: Any) -> bool:
    if type(value) is str:
        return trim(value).lower() not in _UNFILLED
    return value is not None and value is not False and value != []
