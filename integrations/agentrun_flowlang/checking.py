"""Checks the pipeline: its blocks, steps and values."""

from __future__ import annotations

from pathlib import PureWindowsPath

from agentrun_core.document.values import MAX_SAFE_INTEGER
from agentrun_flowlang import syntax as s
from agentrun_flowlang import type_system as t
from agentrun_flowlang.declarations import Declarations, require_text
from agentrun_flowlang.diagnostics import Source
from agentrun_flowlang.expressions import Expressions
from agentrun_flowlang.scopes import Binding, Scope

_INFERENCE_ROUNDS = 6


class Checker:
    """Reports every fault to the source. Where a type is `wanted`, faults are placed exactly."""

    def __init__(self, file: s.File, source: Source) -> None:
        self._source = source
        self._attempt_types: dict[s.Retry, t.Type | None] = {}
        self._fan_outs = 0
        self.declared = Declarations(file, source)
        self.expressions = Expressions(source)
        self.outer_fan_outs: set[s.Each] = set()
        """Each `parallel x in` that has another inside it."""
        scope = Scope()
        self._bind(file.parameter, self.declared.input, scope)
        self._block(file.pipeline, scope, self.declared.output)

    def _bind(self, name: s.Name, type: t.Type, scope: Scope, *, is_stage: bool = False) -> None:
        if earlier := scope.names.maps[0].get(name.text):
            line, _ = self._source.locate(earlier.declaration.at)
            message = f'"{name.text}" already has a value, from line {line}'
            self._source.report(name.at, message, "choose another name; a binding never changes")
        scope.names[name.text] = Binding(name, type, is_stage, len(scope.stages))

    def _block(self, block: s.Block, scope: Scope, wanted: t.Type | None) -> t.Type:
        for step in block.steps:
            match step:
                case s.Let():
                    self._bind(step.name, self._value(step.value, scope, None), scope)
                case s.Require():
                    self.expressions.check(step.condition, scope, t.BOOL)
                    require_text(self._source, step.message, "the message")
                    for path in self.expressions.present_if(step.condition, True):
                        scope.present.setdefault(path, True)
                case s.Stage():
                    self._stages([step], scope)
                case s.Together():
                    self._stages(list(step.stages), scope)
        return self._value(block.result, scope, wanted)

    def _stages(self, stages: list[s.Stage], scope: Scope) -> None:
        together = {stage.name.text for stage in stages}
        for stage in stages:
            inside = scope.inside(stage)
            for name in stage.after:
                is_sibling = name.text in together and name.text != stage.name.text
                self._check_dependency(name, scope, is_sibling)
                if name.text not in scope.names:  # its uses need not be reported too
                    inside.names[name.text] = Binding(name, t.NEVER, False, 0)
            self._block(stage.body, inside.inner(), self.declared.resolve(stage.type))
        for stage in stages:
            self._bind(stage.name, self.declared.resolve(stage.type), scope, is_stage=True)

    def _check_dependency(self, name: s.Name, scope: Scope, is_sibling: bool) -> None:
        binding = scope.names.get(name.text)
        if binding and binding.is_stage:
            self.expressions.resolve(name, scope)
        elif binding:
            fix = "take it out of `after`; a stage sees the parameter and every `let` around it"
            self._source.report(name.at, f'"{name.text}" is not a stage', fix)
        elif is_sibling:
            message = f'stage "{name.text}" runs at the same time as this one'
            self._source.report(name.at, message, "move this stage below the `parallel` block")
        else:
            known = (text for text, other in scope.names.items() if other.is_stage)
            message = f'there is no earlier stage "{name.text}"'
            fix = "steps run as written; put that stage above this one"
            self._source.report_unknown(name.at, message, name.text, known, fix)

    def _value(self, node: s.Value, scope: Scope, wanted: t.Type | None) -> t.Type:
        match node:
            case s.Agent():
                type = self._agent(node, scope)
            case s.Choice():
                type = self._choice(node, scope, wanted)
            case s.Each():
                type = self._each(node, scope, wanted and t.not_null(wanted))
            case s.Retry():
                type = self._retry(node, scope, wanted)
            case s.Verify():
                self.expressions.check(node.condition, scope, t.BOOL)
                type = t.VERIFICATION
            case _:
                return self.expressions.check(node, scope, wanted)
        return self.expressions.settle(node, type, wanted)

    def _agent(self, node: s.Agent, scope: Scope) -> t.Type:
        source, alias, profiles = self._source, node.alias.text, self.declared.profiles
        if alias not in profiles:
            fix = f'declare it above the pipeline: `use agent "{alias}" as {alias}`'
            source.report_unknown(
                node.alias.at, f'there is no agent "{alias}"', alias, profiles, fix
            )
        require_text(source, node.task, "the task")
        self.expressions.check(node.input, scope)
        for tool in node.tools:
            require_text(source, tool, "the tool's name")
        for pattern in node.write:
            require_text(source, pattern, "the path")
            path = PureWindowsPath(str(pattern.value))  # which knows both kinds of separator
            if path.anchor or ".." in path.parts:
                fix = 'write it relative to the workspace and without "..", such as "src/**"'
                source.report(pattern.at, "this path leads out of the workspace", fix)
        return self.declared.untrusted(node.expect, "an agent")

    def _choice(self, node: s.Choice, scope: Scope, wanted: t.Type | None) -> t.Type:
        expressions = self.expressions
        expressions.check(node.condition, scope, t.BOOL)
        then, otherwise = (
            self._block(block, scope.inner(expressions.present_if(node.condition, outcome)), wanted)
            for block, outcome in ((node.then, True), (node.otherwise, False))
        )
        return wanted or expressions.join(node.otherwise.result, then, otherwise, "the branches")

    def _each(self, node: s.Each, scope: Scope, wanted: t.Type | None) -> t.Type:
        items = self.expressions.check(node.items, scope)
        if not isinstance(items, t.List) and items is not t.NEVER:
            fix = "test it for null first" if isinstance(items, t.Nullable) else "give it a list"
            self._source.report(node.items.at, f"`parallel` needs a list, not {items}", fix)
        scope = scope.inner()
        self._bind(node.name, items.item if isinstance(items, t.List) else t.NEVER, scope)
        self._fan_outs = count = self._fan_outs + 1
        type = self._block(node.body, scope, wanted.item if isinstance(wanted, t.List) else None)
        if self._fan_outs > count:
            self.outer_fan_outs.add(node)
        return t.List(type)

    def _retry(self, node: s.Retry, scope: Scope, wanted: t.Type | None) -> t.Type:
        """`previous` has the block's own type, so a guess at that is widened until it holds.

        The guess is kept, so that an enclosing retry's rounds do not multiply these.
        """
        attempts, faults = node.attempts.value, self._source.faults
        if type(attempts) is not int or not 1 <= attempts <= MAX_SAFE_INTEGER:
            message = "the number of attempts should be a whole number, 1 or more"
            self._source.report(node.attempts.at, message, "count the first attempt too: `retry 2`")
        before = len(faults)
        for _ in range(_INFERENCE_ROUNDS):
            guess = wanted or self._attempt_types.get(node, t.NEVER)
            del faults[before:]
            found = self._attempt(node, scope, guess or t.NEVER, wanted)
            if guess is None:
                break
            if wanted or node.previous not in self.expressions.read or t.fits(found, guess):
                return found
            self._attempt_types[node] = t.join(guess, found)
        self._attempt_types[node] = None
        message = "the type of this block changes with `previous` on every attempt"
        self._source.report(node.at, message, "return the retry from a stage with a declared type")
        return t.NEVER

    def _attempt(self, node: s.Retry, scope: Scope, last: t.Type, wanted: t.Type | None) -> t.Type:
        scope = scope.inner()
        self._bind(node.previous, t.nullable(last), scope)
        type = self._block(node.body, scope, wanted)
        self.expressions.check(node.until, scope, t.BOOL)
        return type
