"""Made-up answers for a dry run, which vary with the choices that it is told to make."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from agentrun_core.document import nodes as n
from agentrun_core.document import predicates as p
from agentrun_core.document.schemas import Catalog
from agentrun_core.document.tree import Place, gate_of, result_key, root_of
from agentrun_core.document.values import JsonObject
from agentrun_core.execution.observers import Observer, Visit
from agentrun_core.host.requests import AgentRequest, JudgeRequest
from agentrun_core.host.tools import current_call
from agentrun_core.testing.synthesis import synthesize

Choices = Mapping[tuple[str, str], int]
"""By a node's pointer and the name of a choice, the option to take. The default is the first."""

_SHELL_RESULT = {"code": 0, "stdout": "{}", "stderr": "", "truncated": False}
_EVIDENCE = {"url": "https://example.com/", "title": "x", "excerpts": ["x"]}
_SIFT_POSITION = re.compile(r"^\d+\.")


def hints_in(document: n.Document) -> dict[str, list[Any]]:
    """By field name, the values that routes and gates look for."""
    hints: defaultdict[str, list[Any]] = defaultdict(list)
    for place in root_of(document).walk():
        for path, values in _sought(place.node):
            hints[path.rpartition(".")[2]] += values
    return hints


def _sought(node: n.Node) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(node, n.ValueRoute):
        yield node.value_path, list(node.branches)
    gate = gate_of(node)
    match gate and p.innermost(gate):
        case p.FieldEquals(path=path, value=value):
            yield path, [value]
        case p.In(path=path, values=values):
            yield path, values
        case p.FieldTrue(path=path):
            yield path, [False, True]
        case p.Gte(path=path, n=limit) | p.Lt(path=path, n=limit):
            yield path, [limit, limit - 1]


class Synthetic(Observer):
    """Answers for one run. It observes the run to know which node is asking."""

    def __init__(self, choices: Choices, hints: Mapping[str, list[Any]]) -> None:
        self._choices = choices
        self._hints = hints
        self._places: dict[str, Place] = {}
        self._catalogs: dict[int, Catalog] = {}
        self.offered: dict[tuple[str, str], int] = {}
        """Each choice that came up, with the number of its options."""

    def enter(self, visit: Visit) -> None:
        self._places[visit.path] = visit.place

    def _choose(self, pointer: str, name: str, options: int) -> int:
        self.offered[pointer, name] = max(options, self.offered.get((pointer, name), 0))
        return self._choices.get((pointer, name), 0) % options

    def _value(self, schema: JsonObject, pointer: str, name: str) -> Any:
        return synthesize(schema, lambda *choice: self._choose(pointer, *choice), self._hints, name)

    def _schema(self, document: n.Document, schema_id: str) -> JsonObject:
        return self._catalogs.setdefault(id(document), Catalog(document.schemas))[schema_id].json

    def input(self, document: n.Document) -> Any:
        if document.input is None:
            return {}
        schema = {"type": "object", **self._schema(document, document.input.schema_id)}
        return self._value(schema, "", "input")

    async def agent(self, request: AgentRequest) -> Any:
        place = self._places[request.execution_path]
        return self._value(request.schema, place.pointer, str(result_key(place.node)))

    async def effect(self, /, *_request: object, **_arguments: object) -> Any:
        place = self._places[current_call().execution_path]
        if not isinstance(node := place.node, n.ToolCall | n.ExecutorCall):
            return _SHELL_RESULT
        return self._value(self._schema(place.document, node.out), place.pointer, node.as_)

    async def judge(self, request: JudgeRequest) -> Any:
        place = self._places[request.execution_path]
        answers = {}
        for name, question in request.questions.items():
            options = list(_answers(question, doubts=vars(place.node).get("unsure") is not None))
            if isinstance(place.node, n.Submitting):  # `verify` is always satisfied
                del options[1:]
            choice = _SIFT_POSITION.sub("", name) if request.kind == "sift" else name
            answers[name] = options[self._choose(place.pointer, choice, len(options))]
        return {"answers": answers, "evidence": [_EVIDENCE]}


def _answers(question: JsonObject, *, doubts: bool) -> Iterator[JsonObject]:
    if question["type"] == "noul":
        yield from ({"type": "noul", "noul": probability} for probability in (1, 0))
        return
    criteria = question["criteria"]
    names = list(criteria if question["type"] == "choice" else map(str, range(len(criteria))))
    for index, name in enumerate(names):
        answer = {"type": question["type"], "probabilities": dict.fromkeys(names, 0) | {name: 1}}
        if question["type"] == "choice":
            yield {**answer, "choice": name, "confidence": 1}
        else:
            yield {**answer, "score": index, "legend": dict(zip(names, criteria, strict=True))}
    if doubts:
        yield {**answer, "choice": name, "confidence": 0}
