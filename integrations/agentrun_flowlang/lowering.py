"""A checked program as a Workflow v2 document.

Each value ends up at a path in state. One that is already there, such as `plan.steps`, is used in
place, since every `code` step is a round trip to the sandbox.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from agentrun_core.document.values import JsonObject
from agentrun_flowlang import syntax as s
from agentrun_flowlang import type_system as t
from agentrun_flowlang.checking import Checker
from agentrun_flowlang.javascript import Function, object_of, quoted
from agentrun_flowlang.schemas import SchemaWriter
from agentrun_flowlang.state import UNUSABLE_KEYS, StateLayout

_DEFAULT_CONCURRENCY = 4
_MAX_ALIAS_SEGMENTS = 8  # or a run of `let`s could build ever longer paths
_STAGE_INPUT = "stage-input"


@dataclass(frozen=True)
class _Chain:
    """The steps of one block, and the document that they are part of."""

    name: str
    schemas: JsonObject = field(default_factory=dict)
    reads: set[str] = field(default_factory=set)
    writes: set[str] = field(default_factory=set)
    steps: list[JsonObject] = field(default_factory=list)

    def nested(self) -> _Chain:
        return replace(self, steps=[])

    @property
    def node(self) -> JsonObject:
        return {"node": "chain", "steps": self.steps}


class Lowering:
    def __init__(self, file: s.File, checked: Checker) -> None:
        self._checked = checked
        self._declared = declared = checked.declared
        self._facts = checked.expressions
        assert isinstance(declared.input, t.Record)
        self._state = StateLayout(self._facts.declarations, declared.input.fields)
        self._schemas = SchemaWriter()
        self.positions: dict[int, int] = {}
        """By a node's `id`, its offset in the source."""

        chain = _Chain(file.name.text)
        for record in declared.records.values():
            self._schemas.add(chain.schemas, record)
        parameter, path = file.parameter, ""
        if parameter in self._facts.read_whole or UNUSABLE_KEYS & declared.input.fields.keys():
            path = self._key(chain, parameter.text)
            self._code(chain, parameter, parameter.text, "(s) => ({...s})", path)
        self._state.paths[parameter] = path
        self.document = self._document(chain, str(declared.input), file.pipeline, declared.output)
        if declared.limits:
            self.document["root"]["metadata"] = {"flow": {"limits": declared.limits}}

    def _document(self, chain: _Chain, input_id: str, body: s.Block, type: t.Type) -> JsonObject:
        path = self._block(chain, body)
        return {
            "v": 2,
            "name": chain.name,
            "schemas": chain.schemas,
            "input": {"schemaId": input_id},
            "output": {"schemaId": self._schemas.add(chain.schemas, type), "path": path},
            "root": chain.node,
        }

    def _block(self, chain: _Chain, block: s.Block, key: str | None = None) -> str:
        for step in block.steps:
            match step:
                case s.Let():
                    self._state.paths[step.name] = self._value(chain, step.value, step.name.text)
                case s.Require():
                    holds = self._value(chain, step.condition, "condition")
                    self._escalate(chain, step, "require", holds, str(step.message.value))
                case s.Stage():
                    self._stage(chain, step)
                case s.Together():
                    branches = chain.nested()
                    for stage in step.stages:
                        self._stage(branches, stage)
                    label = " + ".join(stage.name.text for stage in step.stages)
                    self._add(chain, step, "parallel", label, {"branches": branches.steps})
        if key is None and not chain.steps and s.as_path(block.result):
            key = self._key(chain, f"{chain.name}_result")  # a chain needs a step
        return self._value(chain, block.result, None, key)

    def _stage(self, chain: _Chain, stage: s.Stage) -> None:
        name, type = stage.name.text, self._declared.resolve(stage.type)
        inner = _Chain(name)
        key = self._state.paths[stage.name] = self._key(chain, name)
        document = self._document(inner, _STAGE_INPUT, stage.body, type)
        given = sorted(inner.reads - inner.writes)
        chain.reads.update(given)
        # Each of these was checked against its type where it was made.
        inner.schemas[_STAGE_INPUT] = {"type": "object", "required": given}
        fields = {
            "input": {key: f"{{{key}}}" for key in given},
            "out": self._schemas.add(chain.schemas, type),
            "as": key,
            "workflow": document,
        }
        self._add(chain, stage, "workflow", name, fields)

    def _value(self, chain: _Chain, node: s.Value, name: str | None, key: str | None = None) -> str:
        """Gives the value's path, which is `key` if there is one."""
        if isinstance(node, s.Retry):
            return self._retry(chain, node, name, key)
        if key is None and (path := self._in_place(chain, node)):
            return path
        key = key or self._key(chain, name or f"{chain.name}_result")
        match node:
            case s.Agent():
                self._agent(chain, node, name or node.alias.text, key)
            case s.Choice():
                self._choice(chain, node, name or "if", key)
            case s.Each():
                self._each(chain, node, name or f"each {node.name.text}", key)
            case s.Verify():
                function = self._function(chain)
                passed, operands = function.traced(node.condition)
                patch = [(key, object_of([("passed", passed)]))]
                patch.append((self._key(chain, f"{key}_operands"), operands))
                self._code(chain, node, name or "verify", function.returning(object_of(patch)))
            case _:
                function = self._function(chain)
                code, label = function.expression(node), name or "return"
                if isinstance(t.not_null(self._facts.types[node]), t.Record):
                    # The reference's validator takes a returned object for a patch, even with `as`.
                    self._code(chain, node, label, function.returning(object_of([(key, code)])))
                else:
                    self._code(chain, node, label, function.returning(code), key)
        return key

    def _agent(self, chain: _Chain, node: s.Agent, label: str, key: str) -> None:
        function = self._function(chain)
        computed: list[str] = []
        computed_key = self._key(chain, f"{key}_input")

        def template(part: s.Expression) -> Any:
            if isinstance(part, s.RecordOf):
                return {name.text: template(value) for name, value in part.fields}
            if isinstance(part, s.ListOf):
                return list(map(template, part.items))
            if isinstance(part, s.Literal) and _is_inert(part.value):
                return part.value
            if path := self._in_place(chain, part):
                return f"{{{path}}}"
            computed.append(function.expression(part))
            return f"{{{computed_key}.{len(computed) - 1}}}"

        state = template(node.input)
        if computed:
            code = function.returning(f"[{', '.join(computed)}]")
            self._code(chain, node.input, f"{label} input", code, computed_key)
        request = {
            "agent": self._declared.profiles[node.alias.text],
            "write": [pattern.value for pattern in node.write],
        }
        fields = {
            "instructions": node.task.value,
            "state": state,
            "tools": list(dict.fromkeys(tool.value for tool in node.tools)),
            "out": self._schemas.add(chain.schemas, self._declared.resolve(node.expect)),
            "as": key,
            "metadata": {"flow": request},
        }
        self._add(chain, node, "agent", label, fields)

    def _choice(self, chain: _Chain, node: s.Choice, label: str, key: str) -> None:
        function, taken = self._function(chain), self._key(chain, "branch")
        code = function.returning(f'{function.expression(node.condition)} ? "then" : "else"')
        self._code(chain, node.condition, "condition", code, taken)
        branches = {}
        for name, block in (("then", node.then), ("else", node.otherwise)):
            self._block(body := chain.nested(), block, key)
            branches[name] = {"body": body.node}
        self._add(chain, node, "route", label, {"valuePath": taken, "branches": branches})

    def _each(self, chain: _Chain, node: s.Each, label: str, key: str) -> None:
        items = self._value(chain, node.items, "items")
        # The body may read this map's `item`, which is not one that the stage must be given.
        body, item = replace(chain, steps=[], reads=set()), "item"
        if node in self._checked.outer_fan_outs:
            item = self._key(body, node.name.text)
            self._code(body, node.name, node.name.text, "(s) => (s.item)", item)
        self._state.paths[node.name] = item
        result = self._block(body, node.body)
        chain.reads.update(body.reads - {"item"})
        fields = {
            "itemsPath": items,
            "maxConcurrency": self._declared.limits.get("concurrency", _DEFAULT_CONCURRENCY),
            "resultPath": result,
            "as": key,
            "body": body.node,
        }
        self._add(chain, node, "map", label, fields)

    def _retry(self, chain: _Chain, node: s.Retry, name: str | None, key: str | None) -> str:
        body = chain.nested()
        if node.previous in self._facts.read:
            result = self._state.paths[node.previous] = key or self._key(chain, name or "previous")
            self._code(chain, node, "previous", "(s) => (null)", result)
            latest = self._block(body, node.body)
            function, done = self._function(body), self._key(body, "until")
            patch = [(done, function.expression(node.until)), (result, f"s.{latest}")]
            self._code(body, node.until, "until", function.returning(object_of(patch)))
        else:
            result = self._block(body, node.body, key)
            done = self._value(body, node.until, "until")
        attempts = node.attempts.value
        until = {"predicate": "field_true", "path": done}
        fields = {"maxIters": attempts, "until": until, "body": body.node}
        self._add(chain, node, "loop", name or "retry", fields)
        tries = "1 attempt" if attempts == 1 else f"{attempts} attempts"
        summary = f'The condition of a retry in "{chain.name}" was still false after {tries}'
        self._escalate(chain, node, "retry", done, summary)
        return result

    def _escalate(self, chain: _Chain, at: s.Node, kind: str, unless: str, summary: str) -> None:
        if not _is_inert(summary):
            key = self._key(chain, "message")
            self._code(chain, at, "message", f"(s) => ({quoted(summary)})", key)
            summary = f"{{{key}}}"
        when = {"predicate": "field_equals", "path": unless, "value": False}
        fields = {"when": when, "kind": kind, "stage": chain.name, "summary": summary}
        self._add(chain, at, "escalate", kind, fields)

    def _in_place(self, chain: _Chain, node: s.Value) -> str | None:
        path = None if node in self._facts.presumed else self._read(chain, node)
        return path if path and path.count(".") < _MAX_ALIAS_SEGMENTS else None

    def _read(self, chain: _Chain, node: s.Value) -> str | None:
        if path := self._state.path_of(node):
            chain.reads.add(path.partition(".")[0])
        return path

    def _key(self, chain: _Chain, hint: str) -> str:
        chain.writes.add(key := self._state.new_key(hint))
        return key

    def _function(self, chain: _Chain) -> Function:
        return Function(self._facts, lambda node: self._read(chain, node))

    def _code(self, chain: _Chain, at: s.Node, label: str, code: str, key: str = "") -> None:
        self._add(chain, at, "code", label, {"code": code, "as": key} if key else {"code": code})

    def _add(self, chain: _Chain, at: s.Node, kind: str, label: str, fields: JsonObject) -> None:
        chain.steps.append(node := {"node": kind, "label": label, **fields})
        self.positions[id(node)] = at.at


def _is_inert(value: object) -> bool:
    """Whether a literal can stand in a template, which has no way to escape a brace."""
    return not (isinstance(value, str) and "{" in value)
