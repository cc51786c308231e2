"""Finds reads of state that nothing before them produces.

Other hosts stop this check at the first `code`, `map` or `loop`. We go on, but what we find from
there is only a warning, so that every document they accept is accepted here.
"""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from agentrun_core.admission.shapes import closed, excluded
from agentrun_core.document import nodes as n
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.predicates import Ask, Predicate, paths_read
from agentrun_core.document.templates import required_paths
from agentrun_core.document.tree import Place, alias_of, declared_writes, result_key, root_of
from agentrun_core.errors import Issue

_WORD = re.compile(r"""[\w$]+|(?<=")[^"\n]+(?=")|(?<=')[^'\n]+(?=')""")


@dataclass(frozen=True, slots=True)
class _Value:
    schema: Any = None
    is_result: bool = False
    """A judgment's or a call's result, whose shape other hosts check even after a map or loop."""


_ANYTHING = _Value()
# Other hosts check these two shapes only at a gate.
_PICKED = _Value(closed("index", "item", "none", "option"), is_result=True)
_SIFTED = _Value(closed("items", "values", "answers", "kept"), is_result=True)


@dataclass(slots=True)
class _Knowledge:
    keys: ChainMap[str, _Value]
    """The first map holds the writes since the last fork."""
    certain: bool = True
    ran_code: bool = False

    def fork(self) -> _Knowledge:
        return _Knowledge(self.keys.new_child(), self.certain, self.ran_code)

    def join(self, forks: list[_Knowledge], *, all_ran: bool) -> None:
        self.certain = all(fork.certain for fork in forks)
        self.ran_code = any(fork.ran_code for fork in forks)
        for key in {key for fork in forks for key in fork.keys.maps[0]}:
            values = [fork.keys.get(key) for fork in forks]
            if all_ran:
                values = [fork.keys[key] for fork in forks if key in fork.keys.maps[0]]
            if None not in values or not self.certain:
                agreed = all(value == values[0] for value in values)
                self.keys[key] = (values[0] if agreed else None) or _ANYTHING


@dataclass(slots=True)
class Findings:
    errors: list[Issue] = field(default_factory=list)
    warnings: list[Issue] = field(default_factory=list)


def check_data_flow(document: n.Document, input_keys: Iterable[str], pointer: str = "") -> Findings:
    """Checks one document, given the keys of its input. Each child is a check of its own."""
    analysis = _Analysis(document)
    schema = document.schemas[document.input.schema_id] if document.input else {}
    declared = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    known = _Knowledge(ChainMap({key: _Value(declared.get(key)) for key in input_keys}))
    root = root_of(document, pointer)
    analysis.visit(root, known)
    if not any(isinstance(place.node, n.Escalate) for place in root.walk(into_children=False)):
        analysis.check_output(pointer, known)
    return analysis.findings


class _Analysis:
    def __init__(self, document: n.Document) -> None:
        self._document = document
        self._produced_files: set[str] = set()
        self.findings = Findings()

    def visit(self, place: Place, known: _Knowledge) -> None:
        node = place.node
        for field_name, path in _reads(node, known):
            self._read(place.pointer, field_name, path, known)
        if isinstance(node, n.Chain):
            for step in place.children():
                self.visit(step, known)
        elif isinstance(node, n.Parallel | n.ValueRoute | n.JudgedRoute):
            self._write(node, known)
            forks = [self._in_fork(branch, known.fork()) for branch in place.children()]
            known.join(forks, all_ran=isinstance(node, n.Parallel))
        elif isinstance(node, n.Map):
            known.certain = False
            item = known.fork()
            item.keys.update(item=_ANYTHING, item_index=_ANYTHING)
            known.ran_code = self._in_fork(next(place.children()), item).ran_code
            self._write(node, known)
        elif isinstance(node, n.Loop):
            self._loop(place, node, known)
        elif isinstance(node, n.Escalate):
            self._predicate(place.pointer, "when", node.when, known)
        else:
            self._leaf(place, known)

    def _in_fork(self, place: Place, fork: _Knowledge) -> _Knowledge:
        self.visit(place, fork)
        return fork

    def _loop(self, place: Place, node: n.Loop, known: _Knowledge) -> None:
        body = next(place.children())
        inside = [inner.node for inner in body.walk(into_children=False)]
        merges = any(isinstance(inner, n.Code) and inner.as_ is None for inner in inside)
        until_is_checked = known.certain and not merges and not isinstance(node.until, Ask)
        known.certain = False
        for inner in inside:  # a later pass can read what an earlier one wrote
            known.keys.update(dict.fromkeys(_possible_writes(inner), _ANYTHING))
        self.visit(body, known)
        for path in paths_read(node.until) if until_is_checked else ():
            if path and path.split(".")[0] not in known.keys:
                self.findings.errors.append(_unproduced(place.pointer, "until", path, known))
                return
        self._predicate(place.pointer, "until", node.until, known)

    def _leaf(self, place: Place, known: _Knowledge) -> None:
        node = place.node
        if isinstance(node, n.Submitting) and node.verify:
            drive = known.fork()
            drive.keys.update(dict.fromkeys(["submission", *declared_writes(node)], _ANYTHING))
            for path in _placeholders(node.verify.state, drive):
                self._read(place.pointer, "verify.state", path, drive)
        elif isinstance(node, n.FileArtifact) and node.path not in self._produced_files:
            hint = did_you_mean(node.path, self._produced_files)
            message = f'no earlier shell call produces "{node.path}"{hint}'
            self.findings.errors.append(Issue(place.pointer, "STATE_PATH_UNPRODUCED", message))
        elif isinstance(node, n.Code):
            known.certain, known.ran_code = False, True
        for inner in place.walk():
            if isinstance(inner.node, n.ShellCall):
                self._produced_files.update(inner.node.produces or ())
        self._write(node, known)

    def _write(self, node: n.Node, known: _Knowledge) -> None:
        known.keys.update(dict.fromkeys(_possible_writes(node), _ANYTHING))
        if key := result_key(node):
            known.keys[key] = self._value_of(node)

    def _value_of(self, node: n.Node) -> _Value:
        if isinstance(node, n.Pick | n.Sift):
            return _PICKED if isinstance(node, n.Pick) else _SIFTED
        schema = self._document.schemas.get(vars(node).get("out", ""))
        if isinstance(node, n.Judge) and isinstance((schema or {}).get("properties"), dict):
            schema = closed(*(schema or {})["properties"])  # the value holds just the answers
        return _Value(schema, is_result=isinstance(node, n.Judge | n.Call))

    def _predicate(self, pointer: str, name: str, predicate: Predicate, known: _Knowledge) -> None:
        if isinstance(predicate, Ask):
            for path in _placeholders([predicate.state, predicate.images], known):
                self._read(pointer, f"{name}.state", path, known)
        for path in paths_read(predicate):
            self._read(pointer, name, path, known)

    def _read(self, pointer: str, field_name: str, path: str, known: _Knowledge) -> None:
        if not path:
            return
        key, *rest = path.split(".")
        value = known.keys.get(key)
        if value is None:
            found = self.findings.errors if known.certain else self.findings.warnings
            found.append(_unproduced(pointer, field_name, path, known))
        elif reason := excluded(value.schema, rest):
            gated = field_name == "when" and value.is_result and not known.ran_code
            certain = known.certain and value not in (_PICKED, _SIFTED)
            found = self.findings.errors if certain or gated else self.findings.warnings
            message = f'{field_name} reads "{path}", but "{key}" {reason}'
            found.append(Issue(pointer, "STATE_PATH_EXCLUDED", message))

    def check_output(self, pointer: str, known: _Knowledge) -> None:
        output = self._document.output
        self._read(pointer, "output.path", output.path or "", known)
        value = known.keys.get(output.path or "")
        required = self._document.schemas[output.schema_id].get("required")
        if value and value.is_result and not known.ran_code and isinstance(required, list):
            for name in required:
                if reason := excluded(value.schema, [str(name)]):
                    message = f'the output needs "{name}", but "{output.path}" {reason}'
                    self.findings.errors.append(Issue(pointer, "STATE_PATH_EXCLUDED", message))


def _unproduced(pointer: str, field_name: str, path: str, known: _Knowledge) -> Issue:
    hint = did_you_mean(path.split(".")[0], known.keys)
    message = f'{field_name} reads "{path}", which is not in the input or written earlier{hint}'
    return Issue(pointer, "STATE_PATH_UNPRODUCED", message)


def _possible_writes(node: n.Node) -> list[str]:
    keys = declared_writes(node)
    if isinstance(node, n.Code):
        # Code can merge or assign any key that its source spells.
        return [*keys, node.label, *_WORD.findall(node.code)]
    if isinstance(node, n.Generative):
        verified = isinstance(node, n.Submitting) and node.verify is not None
        return [*keys, "$host", f"{keys[0]}$calls", *([f"{keys[0]}$verify"] if verified else [])]
    if isinstance(node, n.Judge | n.Pick | n.JudgedRoute) and alias_of(node):
        return [*keys, f"{keys[0]}$answers"]
    return keys


def _placeholders(template: Any, known: _Knowledge) -> Iterator[str]:
    for path in required_paths(template):
        if not path.startswith("state."):
            yield path
        elif "state" not in known.keys:
            yield path.removeprefix("state.")


def _reads(node: n.Node, known: _Knowledge) -> Iterator[tuple[str, str]]:
    fields = vars(node)
    for path in fields.get("requires") or ():
        yield "requires", path
    for name, key in (("items_path", "itemsPath"), ("value_path", "valuePath")):
        if name in fields:
            yield key, fields[name]
    for name in ("state", "images", "args", "input", "env"):
        for path in _placeholders(fields.get(name), known):
            yield name, path
