"""The rules that relate one field to another, or a node to its document."""

from __future__ import annotations

import re
from collections.abc import Iterator

from agentrun_core.admission.shapes import excluded
from agentrun_core.document import nodes as n
from agentrun_core.document.json_text import stringify
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.predicates import Ask, Predicate, QuoteMissing, innermost, paths_read
from agentrun_core.document.questions import Questions, questions_of
from agentrun_core.document.schemas import SHELL_RESULT_SCHEMA, Catalog, Schema, SchemaError
from agentrun_core.document.tree import Place, alias_of, asker_of, declared_writes, gate_of, root_of
from agentrun_core.document.values import escape_pointer, trim
from agentrun_core.errors import Issue

Finding = tuple[str, str]
"""A code and a message."""

_UNSAFE_WORD = re.compile(r"\b(require|process|fetch|eval|Function|import)\b")


class DocumentRules:
    """Checks one document. Its children have rules of their own."""

    def __init__(self, document: n.Document, pointer: str) -> None:
        self._document = document
        self._pointer = pointer
        self._catalog = Catalog(document.schemas)
        self._places = list(root_of(document, pointer).walk(into_children=False))
        self._has_report = any(isinstance(p.node, n.Report | n.ProseArtifact) for p in self._places)

    def issues(self) -> Iterator[Issue]:
        yield from self._document_issues()
        for place in self._places:
            for code, message in self._node_findings(place):
                yield Issue(place.pointer, code, message)
            if isinstance(place.node, n.Child):
                yield from DocumentRules(place.node.workflow, f"{place.pointer}/workflow").issues()

    def _document_issues(self) -> Iterator[Issue]:
        document = self._document
        for name, end in (("input", document.input), ("output", document.output)):
            if end is not None and end.schema_id not in document.schemas:
                message = f"{name}.schemaId {self._not_in_schemas(end.schema_id)}"
                yield Issue(self._pointer, "WORKFLOW_FIELD_INVALID", message)
        if self._pointer and document.input is None:
            yield Issue(self._pointer, "WORKFLOW_FIELD_INVALID", "a child needs input.schemaId")
        for schema_id in document.schemas:
            try:
                self._catalog.alone(schema_id)
            except SchemaError as error:
                pointer = f"{self._pointer}/schemas/{escape_pointer(schema_id)}"
                yield Issue(pointer, "SCHEMA_INVALID", f'schema "{schema_id}" {error}')

    def _not_in_schemas(self, schema_id: str) -> str:
        return f'"{schema_id}" is not in schemas{did_you_mean(schema_id, self._document.schemas)}'

    def _schema(self, schema_id: str) -> Schema | None:
        try:
            return self._catalog[schema_id]
        except (KeyError, SchemaError):
            return None  # reported where it is named or defined

    def _node_findings(self, place: Place) -> Iterator[Finding]:
        node = place.node
        if (out := vars(node).get("out")) is not None and out not in self._document.schemas:
            yield "SCHEMA_UNKNOWN", f"out {self._not_in_schemas(out)}"
        yield from _key_findings(node)
        if isinstance(node, n.Deliverable):
            yield from self._placement_findings(place)
        if (gate := gate_of(node)) is not None:
            yield from _predicate_findings(gate)
        yield from self._image_findings(node)
        if isinstance(node, n.Submitting):
            yield from self._submission_findings(node)
        elif isinstance(node, n.Judge | n.Sift):
            yield from self._question_findings(node)
        elif isinstance(node, n.Call):
            yield from self._call_findings(node)
        else:
            yield from _structure_findings(place)

    def _placement_findings(self, place: Place) -> Iterator[Finding]:
        root = self._document.root
        last = root.steps[-1] if isinstance(root, n.Chain) else root
        if self._pointer:
            yield (
                "STRUCTURE_INVALID",
                "a child cannot have a report or artifact; its parent delivers",
            )
        elif place.node is not last:
            yield (
                "STRUCTURE_INVALID",
                "a document has one report or artifact at most: "
                "its root, or the last step of its root chain",
            )

    def _questions(self, schema_id: str) -> Questions:
        schema = self._schema(schema_id)
        return questions_of(schema) if schema else {}

    def _submission_findings(self, node: n.Submitting) -> Iterator[Finding]:
        schema = self._document.schemas.get(node.out)
        properties = schema.get("properties") if isinstance(schema, dict) else None
        writes_report = isinstance(properties, dict) and "report_markdown" in properties
        if self._has_report and writes_report and not isinstance(node, n.Agent):
            yield "STRUCTURE_INVALID", "only the report node may write report_markdown"
        if node.verify is None:
            return
        if node.verify.out not in self._document.schemas:
            yield "SCHEMA_UNKNOWN", f"verify.out {self._not_in_schemas(node.verify.out)}"
        try:
            questions = self._questions(node.verify.out)
        except SchemaError as error:
            yield "SCHEMA_INVALID", f'verify.out "{node.verify.out}" {error}'
        else:
            if questions and all(question["type"] != "noul" for question in questions.values()):
                yield "SCHEMA_INVALID", f'verify.out "{node.verify.out}" needs a boolean question'

    def _question_findings(self, node: n.Judge | n.Sift) -> Iterator[Finding]:
        try:
            questions = self._questions(node.out)
        except SchemaError as error:
            yield "SCHEMA_INVALID", f'out "{node.out}" {error}'
            return
        if isinstance(node, n.Sift) and node.keep and questions:
            measures = [name for name, q in questions.items() if q["type"] != "choice"]
            measures += [f"{name}.confidence" for name in questions]
            if node.keep.path not in measures:
                yield "NODE_FIELD_INVALID", f"keep.path should be one of: {', '.join(measures)}"

    def _image_findings(self, node: n.Node) -> Iterator[Finding]:
        asker = asker_of(node)
        if asker is None or not asker.images or (isinstance(asker, Ask) and asker.state is None):
            return
        shown = asker.model_dump(include={"state", "instructions", "describe", "criteria"})
        if isinstance(node, n.JudgedRoute):
            shown["criteria"] = [branch.criteria for branch in node.branches.values()]
        elif isinstance(node, n.Judge | n.Sift) and (schema := self._schema(node.out)):
            shown["questions"] = schema.json
        text = stringify(list(shown.values()))
        code = "PREDICATE_INVALID" if isinstance(asker, Ask) else "NODE_FIELD_INVALID"
        for token in asker.images:
            if token not in text:
                yield code, f'the image token "{token}" is in neither the state nor a question'

    def _call_findings(self, node: n.ToolCall | n.ExecutorCall | n.ShellCall) -> Iterator[Finding]:
        if isinstance(node, n.ExecutorCall):
            if not re.search(r"\breturn\b", node.code):
                yield "CODE_INVALID", "executor code should return its result"
            if word := _UNSAFE_WORD.search(node.code):
                yield "CODE_INVALID", f'executor code may not use "{word[0]}"'
        if node.poll is None:
            return
        if node.poll.deadline_s < node.deadline_s:
            yield "NODE_FIELD_INVALID", "poll.deadline_s should be at least the call's deadline_s"
        schema = SHELL_RESULT_SCHEMA if isinstance(node, n.ShellCall) else self._schema(node.out)
        for predicate in filter(None, (node.poll.until, node.poll.fail_when)):
            yield from _predicate_findings(predicate)
            for path in paths_read(predicate):
                shape = schema.json if schema else None
                if isinstance(node, n.ShellCall):
                    shape = {**SHELL_RESULT_SCHEMA.json, "additionalProperties": False}
                if path and (reason := excluded(shape, path.split("."))):
                    yield "STATE_PATH_EXCLUDED", f'poll reads "{path}", but the result {reason}'


def _key_findings(node: n.Node) -> Iterator[Finding]:
    keys = declared_writes(node)
    if isinstance(node, n.Code) and alias_of(node) is None:
        keys = [node.label]
    for key in keys:
        if "$" in key:
            yield "STATE_KEY_RESERVED", f'"{key}" cannot be written: keys with $ are the engine\'s'
        elif not trim(key) and not isinstance(node, n.Map):
            yield "NODE_FIELD_INVALID", "a node with a blank label needs `as`"
    if isinstance(node, n.Child) and "$host" in node.input:
        yield "STATE_KEY_RESERVED", "a child's input cannot have the key $host"


def _predicate_findings(predicate: Predicate) -> Iterator[Finding]:
    quotes = innermost(predicate)
    if isinstance(quotes, QuoteMissing):
        for page in quotes.pages:
            shorter, longer = sorted((f"{page}.", f"{quotes.path}."), key=len)
            if longer.startswith(shorter):
                yield "PREDICATE_INVALID", f'the page "{page}" overlaps the quotes themselves'


def _structure_findings(place: Place) -> Iterator[Finding]:
    node = place.node
    if isinstance(node, n.Map):
        yield from _map_findings(node)
    elif isinstance(node, n.Parallel):
        yield from _parallel_findings(place)
    elif isinstance(node, n.ValueRoute):
        if any(branch.criteria is not None for branch in node.branches.values()):
            yield "NODE_KEY_UNKNOWN", "the branches of a route by value have no criteria"
        yield from _branch_findings("otherwise", node.otherwise, node)
    elif isinstance(node, n.JudgedRoute) and node.unsure:
        yield from _branch_findings("unsure.branch", node.unsure.branch, node)


def _branch_findings(
    field: str, name: str | None, route: n.ValueRoute | n.JudgedRoute
) -> Iterator[Finding]:
    if name is not None and name not in route.branches:
        hint = did_you_mean(name, route.branches)
        yield "NODE_FIELD_INVALID", f'{field} "{name}" is not a branch{hint}'


def _map_findings(node: n.Map) -> Iterator[Finding]:
    if node.on_item_failure == "stop":
        if node.failed_as is not None:
            yield "NODE_KEY_UNKNOWN", 'failedAs needs onItemFailure: "collect"'
    elif node.failed_as is None:
        yield "NODE_FIELD_INVALID", 'onItemFailure: "collect" needs failedAs'
    elif node.failed_as == node.as_:
        yield "NODE_FIELD_INVALID", "failedAs should differ from as"


def _parallel_findings(place: Place) -> Iterator[Finding]:
    writers: dict[str, int] = {}
    for index, branch in enumerate(place.children()):
        for key in dict.fromkeys(_escaping_writes(branch)):
            if (first := writers.setdefault(key, index)) != index:
                yield "PARALLEL_WRITE_CONFLICT", f'branches {first} and {index} both write "{key}"'


def _escaping_writes(place: Place) -> Iterator[str]:
    yield from declared_writes(place.node)
    if not isinstance(place.node, n.Map | n.Child):
        for child in place.children():
            yield from _escaping_writes(child)
