"""From JSON to models, with an issue for each thing that is in the way."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any, Final

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from agentrun_core.document import nodes as n
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.predicates import PREDICATE_MODELS
from agentrun_core.document.values import (
    JsonObject,
    NotJsonError,
    escape_pointer,
    import_value,
    json_type,
    pointer_to,
)
from agentrun_core.errors import Issue

MAX_DOCUMENT_VALUES: Final = 100_000

STAND_IN: Final = n.Code.model_construct(label="(invalid)", code="s => s")
"""Takes the place of a faulty node, so that the nodes around it can still be checked."""

_PREDICATE_FIELDS = frozenset({"when", "until", "fail_when"})
_LOOSELY_CHECKED = frozenset({"field_equals", "field_true", "count_gte", "empty", "no_new_items"})
_WRONG_JSON_TYPE = frozenset(
    {"string_type", "list_type", "dict_type", "model_type", "model_attributes_type", "null_type"}
)


@dataclass(frozen=True, slots=True)
class Parsed:
    json: Any
    """A private copy of what was given, or None if it is past the bounds."""
    document: n.Document | None
    issues: list[Issue]

    @property
    def name(self) -> str:
        name = self.json.get("name") if isinstance(self.json, dict) else None
        return name if isinstance(name, str) and name else "(unnamed)"


def parse_document(value: object) -> Parsed:
    try:
        plain = import_value(value, max_values=MAX_DOCUMENT_VALUES, allow_infinity=True)
    except NotJsonError as error:
        return Parsed(None, None, [Issue("", "DOCUMENT_INVALID", f"the document {error}")])
    parser = _Parser()
    return Parsed(plain, parser.document(plain, ""), parser.issues)


@cache
def _adapter() -> TypeAdapter[tuple[n.Node | None, n.Document | None]]:
    """One validator for both, since building the recursive union is most of our start-up."""
    return TypeAdapter(tuple[n.Node | None, n.Document | None])


class _Parser:
    """Parses the leaves first, so each fault belongs to exactly one node."""

    def __init__(self) -> None:
        self.issues: list[Issue] = []

    def document(self, raw: Any, pointer: str) -> n.Document | None:
        if not isinstance(raw, dict):
            message = f"a document should be an object, not {json_type(raw)}"
            self.issues.append(Issue(pointer, "SHAPE_INVALID", message))
            return None
        position = len(self.issues)
        if "root" in raw:
            raw = {**raw, "root": self.node(raw["root"], f"{pointer}/root")}
        try:
            return _adapter().validate_python((None, raw), by_alias=True, by_name=False)[1]
        except ValidationError as error:
            found = [_document_issue(raw, pointer, detail) for detail in error.errors()]
            self.issues[position:position] = found
            return None

    def node(self, raw: Any, pointer: str) -> n.Node:
        form = n.form_of(raw)
        if form not in n.NODE_MODELS:
            self.issues.append(_unknown_form(raw, pointer))
            return STAND_IN
        position = len(self.issues)
        raw = {**raw, **self._children(raw, pointer)}
        try:
            node = _adapter().validate_python((raw, None), by_alias=True, by_name=False)[0]
        except ValidationError as error:
            found = (_node_issue(raw, pointer, detail) for detail in error.errors())
            # A field that takes either of two types fails once for each.
            by_field = {i.path if i.path != pointer else i.message: i for i in found}
            self.issues[position:position] = by_field.values()
            return STAND_IN
        assert node is not None
        return node

    def _children(self, raw: JsonObject, pointer: str) -> JsonObject:
        kind = raw["node"]
        if kind in ("map", "loop") and "body" in raw:
            return {"body": self.node(raw["body"], f"{pointer}/body")}
        key = {"chain": "steps", "parallel": "branches"}.get(kind)
        if key and isinstance(raw.get(key), list):
            return {key: [self.node(v, f"{pointer}/{key}/{i}") for i, v in enumerate(raw[key])]}
        if kind == "route" and isinstance(raw.get("branches"), dict):
            branches = {
                name: self._branch(branch, f"{pointer}/branches/{escape_pointer(name)}")
                for name, branch in raw["branches"].items()
            }
            return {"branches": branches}
        if kind == "workflow" and "workflow" in raw:
            return {"workflow": self.document(raw["workflow"], f"{pointer}/workflow") or _NO_CHILD}
        return {}

    def _branch(self, raw: Any, pointer: str) -> Any:
        if isinstance(raw, dict) and "body" in raw:
            return {**raw, "body": self.node(raw["body"], f"{pointer}/body")}
        return raw


_NO_CHILD: Final = n.Document.model_construct(
    v=2,
    name="(invalid)",
    schemas={"any": {}},
    input=n.Input.model_construct(schema_id="any"),
    output=n.Output.model_construct(schema_id="any"),
    root=STAND_IN,
)


def _unknown_form(raw: Any, pointer: str) -> Issue:
    if not isinstance(raw, dict):
        return Issue(pointer, "SHAPE_INVALID", f"a node should be an object, not {json_type(raw)}")
    kind = raw.get("node")
    if kind == "call":
        hint = did_you_mean(raw.get("via"), ("tool", "executor", "shell"))
        return Issue(pointer, "NODE_FIELD_INVALID", f"via should be tool, executor or shell{hint}")
    if not isinstance(kind, str):
        return Issue(pointer, "NODE_KIND_UNKNOWN", 'a node needs its kind under the key "node"')
    hint = did_you_mean(kind, n.NODE_KINDS)
    return Issue(pointer, "NODE_KIND_UNKNOWN", f'unknown node kind "{kind}"{hint}')


def _field_path(raw: JsonObject, detail: ErrorDetails) -> tuple[list[str], Any]:
    """The keys that lead to a fault, without pydantic's union tags; and what holds the last."""
    keys: list[str] = []
    holder = value = raw
    location = detail["loc"][1:]
    for depth, part in enumerate(location):
        is_tag = isinstance(value, dict) and part in (n.form_of(value), value.get("predicate"))
        if is_tag and (depth == 0 or location[depth - 1] in (*_PREDICATE_FIELDS, "of")):
            continue
        if isinstance(value, dict) and (part in value or detail["type"] == "missing"):
            keys.append(str(part))
            holder, value = value, value.get(str(part), {})
        elif isinstance(value, list) and isinstance(part, int):
            keys.append(str(part))
            holder, value = value, value[part]
    return keys, holder


def _describe(keys: list[str], holder: Any, detail: ErrorDetails) -> str:
    field = ".".join(keys)
    if detail["type"] == "missing":
        lookalike = did_you_mean(keys[-1], holder).replace("did you mean", "is it misspelt as")
        return f"{field} is missing{lookalike}"
    if detail["type"] == "union_tag_not_found":
        return f'{field} needs the name of a predicate under the key "predicate"'
    if detail["type"] == "union_tag_invalid":
        name = detail["ctx"]["tag"]
        if name == "ask":
            return f"{field} cannot be an ask; only a mechanical predicate is allowed here"
        return f'{field} has the unknown predicate "{name}"{did_you_mean(name, PREDICATE_MODELS)}'
    if detail["type"] in ("model_type", "dict_type", "model_attributes_type"):
        return f"{field} should be an object"
    words = detail["msg"].replace(" after validation", "").split(" ")
    return " ".join([field, *(words if words[0] == "should" else words[1:])])


def _is_mistyped(detail: ErrorDetails) -> bool:
    if detail["type"] in ("int_type", "float_type"):
        return isinstance(detail["input"], dict | list)
    return detail["type"] in _WRONG_JSON_TYPE


def _document_issue(raw: JsonObject, pointer: str, detail: ErrorDetails) -> Issue:
    keys, holder = _field_path(raw, detail)
    message = _describe(keys, holder, detail)
    if _is_mistyped(detail):
        return Issue(pointer + pointer_to(keys), "SHAPE_INVALID", message)
    if keys[0] in ("schemas", "output", "root") and len(keys) == 1:
        return Issue(pointer, "SHAPE_INVALID", message)
    return Issue(pointer, "WORKFLOW_FIELD_INVALID", message)


def _node_issue(raw: JsonObject, pointer: str, detail: ErrorDetails) -> Issue:
    keys, holder = _field_path(raw, detail)
    form = str(n.form_of(raw))
    if detail["type"] == "extra_forbidden":
        hint = did_you_mean(keys[0], n.NODE_MODELS[form].document_keys())
        kind = form.replace(":", " (") + (")" if ":" in form else "")
        return Issue(pointer, "NODE_KEY_UNKNOWN", f'{kind} has no key "{keys[0]}"{hint}')
    message = _describe(keys, holder, detail)
    if _is_mistyped(detail):
        return Issue(pointer + pointer_to(keys), "SHAPE_INVALID", message)
    return Issue(pointer, _code(keys, holder, detail["type"]), message)


def _code(keys: list[str], holder: Any, fault: str) -> str:
    """The code that other hosts give to the same fault."""
    field = keys[-1]
    if _PREDICATE_FIELDS.intersection(keys[:2]) and keys[0] != "branches":
        loose = isinstance(holder, dict) and holder.get("predicate") in _LOOSELY_CHECKED
        return "SHAPE_INVALID" if loose else "PREDICATE_INVALID"
    if field in ("effort", "evidence") or (fault == "missing" and field in ("label", "workflow")):
        return "SHAPE_INVALID"
    if field in ("steps", "branches") or (field == "body" and len(keys) > 1):
        return "STRUCTURE_INVALID"
    by_field = {"body": "NODE_KIND_UNKNOWN", "out": "SCHEMA_UNKNOWN", "code": "CODE_INVALID"}
    return by_field.get(field, "NODE_FIELD_INVALID")
