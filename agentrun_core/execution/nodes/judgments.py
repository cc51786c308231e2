"""The nodes that write a judge's answers to state: judge, pick and sift."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Final

from agentrun_core.document import nodes as n
from agentrun_core.document.json_text import stringify
from agentrun_core.document.paths import StatePath
from agentrun_core.document.questions import MAX_OPTIONS, choice_question, questions_of
from agentrun_core.document.schemas import Schema
from agentrun_core.document.templates import compile_strict, compile_text
from agentrun_core.document.values import JsonObject, single_spaced, trim
from agentrun_core.errors import ProviderError, WorkflowOutputInvalidError, WorkflowStateError
from agentrun_core.execution.answers import confidence_of, decoded, probabilities_in, sidecar_of
from agentrun_core.execution.context import Strand
from agentrun_core.execution.engine import Engine
from agentrun_core.execution.fan_out import FanOut
from agentrun_core.execution.judging import Asker
from agentrun_core.execution.nodes.base import Compiler, Plan, list_at
from agentrun_core.execution.observers import Visit
from agentrun_core.execution.prompt_state import prompt_state
from agentrun_core.execution.replay import once

NONE_OPTION: Final = "none_of_these"
_SIFT_REQUESTS_IN_FLIGHT = 4


def _checked_value(answers: JsonObject, schema: Schema) -> JsonObject:
    value = decoded(answers)
    if problems := schema.problems(value):
        raise WorkflowOutputInvalidError("the judge's answers do not fit `out`", problems)
    return value


def _descriptions(
    describe: Callable[[JsonObject], str], items: list[Any], state: JsonObject
) -> Iterator[str]:
    scope = state.copy()
    for index, item in enumerate(items):
        scope["item"], scope["item_index"] = item, index
        yield single_spaced(describe(scope)) or f"item {index}"


class JudgePlan(Plan[n.Judge]):
    is_step = True

    def compile(self, compiler: Compiler) -> None:
        self._schema = compiler.catalog[self.node.out]
        self._questions = questions_of(self._schema)
        self._state = compile_strict(self.node.state)
        self._asker = Asker("judge", self.node)

    async def work(self, strand: Strand, visit: Visit) -> None:
        state = self._state(strand.state)

        async def ask() -> JsonObject:
            reply = await self._asker.ask(strand, visit, state, self._questions)
            _checked_value(reply["answers"], self._schema)  # so that a resume asks again
            return reply

        reply = await once(strand, visit, state, ask)
        strand.state[self.node.as_] = decoded(reply["answers"])
        _write_sidecar(strand, visit, self.node.as_, reply)


def _write_sidecar(strand: Strand, visit: Visit, key: str, reply: JsonObject) -> None:
    sidecar = strand.state[f"{key}$answers"] = sidecar_of(reply["answers"], reply.get("evidence"))
    if strand.context.observers and reply["answers"]:
        visit.facts["probabilities"] = probabilities_in(reply["answers"])
        visit.facts["confidence"] = sidecar["min_confidence"]
        visit.emit("judge.answered", kind=visit.kind, **visit.facts)


class PickPlan(Plan[n.Pick]):
    is_step = True

    def compile(self, compiler: Compiler) -> None:
        node = self.node
        self._items = StatePath(node.items_path)
        self._describe = compile_text(node.describe)
        self._state = None if node.state is None else compile_strict(node.state)
        self._asker = Asker("pick", node)

    async def work(self, strand: Strand, visit: Visit) -> None:
        node, items = self.node, list_at(self._items, strand.state)
        if not items and not node.allow_none:
            summary = f'"{node.items_path}" is empty, and allowNone is not set'
            raise WorkflowStateError(summary, reason="empty_selection", path=node.items_path)
        if len(items) + node.allow_none > MAX_OPTIONS:
            message = (
                f"a pick has {MAX_OPTIONS} options at most, not {len(items) + node.allow_none}"
            )
            raise ProviderError("invalid_request", message)
        texts = list(_descriptions(self._describe, items, strand.state))
        reply = await self._ask(strand, visit, texts) if items else {"answers": {}}
        choice = reply["answers"]["pick"]["choice"] if items else NONE_OPTION
        picked: JsonObject = {"index": None, "item": None, "none": True, "option": None}
        if choice != NONE_OPTION:
            index = int(choice.removeprefix("item_"))
            picked = {"index": index, "item": items[index], "none": False, "option": texts[index]}
        strand.state[node.as_] = picked
        visit.facts.update(items=len(items), picked=choice)
        _write_sidecar(strand, visit, node.as_, reply)

    async def _ask(self, strand: Strand, visit: Visit, texts: list[str]) -> JsonObject:
        candidates = {f"item_{index}": text for index, text in enumerate(texts)}
        options = candidates | (
            {NONE_OPTION: "None of these fits."} if self.node.allow_none else {}
        )
        questions = {"pick": choice_question(trim(self.node.instructions), options)}
        given = (
            self._state(strand.state) if self._state else {"context": prompt_state(strand.state)}
        )
        state = {**given, "candidates": candidates}
        return await once(
            strand, visit, state, lambda: self._asker.ask(strand, visit, state, questions)
        )


class SiftPlan(Plan[n.Sift]):
    is_step = True

    def compile(self, compiler: Compiler) -> None:
        node = self.node
        self._items = StatePath(node.items_path)
        self._schema = compiler.catalog[node.out]
        self._questions = questions_of(self._schema)
        self._describe = compile_text(node.describe) if node.describe else None
        self._state = compile_strict(node.state or {})
        self._asker = Asker("sift", node)

    async def work(self, strand: Strand, visit: Visit) -> None:
        items = list_at(self._items, strand.state)
        sidecars: list[JsonObject] = []
        if items:
            base, entries = self._state(strand.state), self._entries(items, strand.state)
            sidecars = await once(
                strand,
                visit,
                {**base, "items": entries},
                lambda: self._ask(strand, visit, base, entries),
            )
        kept = [index for index, sidecar in enumerate(sidecars) if self._keeps(sidecar["answers"])]
        strand.state[self.node.as_] = {
            "items": [items[index] for index in kept],
            "values": [decoded(sidecar["answers"]) for sidecar in sidecars],
            "answers": sidecars,
            "kept": kept,
        }
        visit.facts.update(items=len(items), kept=len(kept))
        visit.emit("judge.answered", kind="sift", items=len(items), kept=kept)

    def _entries(self, items: list[Any], state: JsonObject) -> list[JsonObject]:
        if self._describe is None:
            return [{"id": f"item_{index}", "item": item} for index, item in enumerate(items)]
        summaries = _descriptions(self._describe, items, state)
        return [
            {"id": f"item_{index}", "summary": summary, "item": items[index]}
            for index, summary in enumerate(summaries)
        ]

    def _keeps(self, answers: JsonObject) -> bool:
        keep = self.node.keep
        if keep is None:
            return True
        if keep.path not in answers:
            measure, default = confidence_of(answers[keep.path.removesuffix(".confidence")]), 0.0
        elif answers[keep.path]["type"] == "noul":
            measure, default = answers[keep.path]["noul"], 0.5
        else:
            measure, default = answers[keep.path]["score"], 0.0
        return measure >= (default if keep.gte is None else keep.gte)

    async def _ask(
        self, strand: Strand, visit: Visit, base: JsonObject, entries: list[JsonObject]
    ) -> list[JsonObject]:
        batches = self._batches(strand, base, entries)
        if len(batches) == 1:
            return await self._ask_batch(strand, visit, base, entries)
        answered: list[list[JsonObject]] = [[] for _ in batches]

        async def ask_batch(index: int, _engine: Engine, _fan: FanOut) -> None:
            answered[index] = await self._ask_batch(strand, visit, base, batches[index])

        # The requests belong to this one step, so they do not go through the strand's engine.
        await Engine().fan_out(
            visit, FanOut(strand, len(batches), _SIFT_REQUESTS_IN_FLIGHT, ask_batch)
        )
        return [sidecar for batch in answered for sidecar in batch]

    def _batches(
        self, strand: Strand, base: JsonObject, entries: list[JsonObject]
    ) -> list[list[JsonObject]]:
        limits = strand.context.limits
        most = int(limits.questions_per_request // len(self._questions))
        if limits.state_bytes_per_request is None:
            return [entries[start : start + most] for start in range(0, len(entries), most)]
        room = limits.state_bytes_per_request - _size({**base, "items": []})
        batches: list[list[JsonObject]] = []
        used = 0
        for entry in entries:
            size = _size(entry)
            if size > room:
                raise ProviderError(
                    "invalid_request",
                    f"{entry['id']} and the sift's state do not fit in one request of "
                    f"{limits.state_bytes_per_request} bytes (Limits.state_bytes_per_request)",
                )
            if batches and len(batches[-1]) < most and used + len(",") + size <= room:
                batches[-1].append(entry)
                used += len(",") + size
            else:
                batches.append([entry])
                used = size
        return batches

    async def _ask_batch(
        self, strand: Strand, visit: Visit, base: JsonObject, batch: list[JsonObject]
    ) -> list[JsonObject]:
        questions = {
            f"{position}.{name}": {
                **question,
                "instructions": f"About items[{position}] ({entry['id']}): "
                + question["instructions"],
            }
            for position, entry in enumerate(batch)
            for name, question in self._questions.items()
        }
        reply = await self._asker.ask(strand, visit, {**base, "items": batch}, questions)
        sidecars = []
        for position in range(len(batch)):
            ids = {f"{position}.{name}": name for name in self._questions}
            answers = {name: reply["answers"][asked] for asked, name in ids.items()}
            _checked_value(answers, self._schema)
            evidence = [
                {**entry, "scope": ids.get(entry["scope"], "call")}
                for entry in reply.get("evidence", ())
                if entry["scope"] == "call" or entry["scope"] in ids
            ]
            sidecars.append(sidecar_of(answers, evidence))
        return sidecars


def _size(value: Any) -> int:
    return len(stringify(value).encode())
