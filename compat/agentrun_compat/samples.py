"""The smallest valid document that uses each feature."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Any, Final

from agentrun_core.document.values import JsonObject

LEAVES: Final = (
    *("extract", "agent", "decide", "code", "judge", "pick", "sift"),
    *("call:tool", "call:executor", "call:shell"),
)
"""Forms that hold no other node, and may stand anywhere."""
TERMINALS: Final = ("report", "artifact:prose", "artifact:file")

_STATE = {"text": "A photo."}
_ASK = "Is the photo fine?"
_PREDICATE_KEYS: dict[str, JsonObject] = {
    "field_true": {"path": "x"},
    "field_equals": {"path": "x", "value": 1},
    "in": {"path": "x", "values": [1]},
    "count_gte": {"path": "x", "n": 1},
    "gte": {"path": "x", "n": 1},
    "lt": {"path": "x", "n": 1},
    "empty": {"path": "x"},
    "no_new_items": {"key": "x"},
    "field_type": {"path": "x", "type": "string"},
    "quote_missing": {"path": "x", "pages": ["y"]},
    "ask": {"instructions": _ASK},
}
PREDICATES: Final = {name: {"predicate": name, **keys} for name, keys in _PREDICATE_KEYS.items()}

_VALUES: JsonObject = {
    "allowNone": True,
    "args": {},
    "as": "result",
    "branches.criteria": "Yes.",
    "budget": 1,
    "budget_usd": 1,
    "context": "fresh",
    "criteria": {},
    "criteria.false": "No.",
    "criteria.true": "Yes.",
    "describe": "{item}",
    "effort": "low",
    "env": {"NAME": "value"},
    "evidence": "off",
    "expect_iters": 1,
    "failedAs": "failed",
    "field": "quote",
    "gte": 0.7,
    "images": {"photo": "photo.png"},
    "input": {},
    "keep": {"path": "ok"},
    "keep.gte": 0.5,
    "max_turns": 1,
    "maxConcurrency": 1,
    "metadata": {"note": "A note."},
    "model": "jev-latest",
    "onItemFailure": "stop",
    "otherwise": "a",
    "path": "out.txt",
    "produces": ["out.txt"],
    "provider": "jev",
    "requires": ["x"],
    "resultPath": "a",
    "retry": {"attempts": 1},
    "retry.backoff_s": 1,
    "retry.on": ["timeout"],
    "samples": 1,
    "sopSection": "Scope",
    "state": _STATE,
    "thinking": "low",
    "tier": "default",
    "timeoutMs": 1000,
    "tools": [],
    "unsure": {"branch": "a", "gte": 0.5},
    "verify": {"out": "Questions"},
    "verify.maxDrives": 1,
    "verify.override": {},
    "verify.override.below": 0.3,
    "verify.state": _STATE,
    "voteField": "ok",
    "where": "sandbox",
}


def document_of(root: JsonObject) -> JsonObject:
    questions = {"type": "object", "properties": {"ok": {"type": "boolean", "description": _ASK}}}
    return {
        "v": 2,
        "name": "probe",
        "schemas": {"Any": {"type": "object"}, "Questions": questions},
        "output": {"schemaId": "Any"},
        "root": root,
    }


@dataclass(frozen=True, slots=True)
class Samples:
    """Builds nodes from parts that a host accepts, so that a refusal has one possible cause."""

    tool: str
    leaf: str = LEAVES[0]
    predicate: JsonObject = field(default_factory=lambda: PREDICATES["field_true"])

    def node(self, form: str, label: str = "probe") -> JsonObject:
        """A node with only the fields that its form requires."""
        kind = form.partition(":")[0]
        labelled = {} if kind == "chain" else {"label": label}
        keys = self._leaf_keys(form, label) if form in LEAVES + TERMINALS else self._keys(form)
        return {"node": kind, **labelled, **keys}

    def leaves(self, count: int) -> list[JsonObject]:
        return [self.node(self.leaf, f"n{index}") for index in range(count)]

    def with_field(self, holder: JsonObject, path: str, value: Any = None) -> JsonObject:
        """A copy of a node or predicate that has a field such as `retry.on`, and what that needs.

        Without a value, the field keeps the one that it has, or gets a typical one.
        """
        part = result = copy.deepcopy(holder)
        keys = path.split(".")
        for depth, key in enumerate(keys, 1):
            if depth == len(keys) and value is not None:
                part[key] = value
            elif key not in part:
                part[key] = copy.deepcopy(self._typical(".".join(keys[:depth])))
            part = part[key]["a"] if key == "branches" and depth < len(keys) else part[key]
        if path == "failedAs":
            result["onItemFailure"] = "collect"
        return result

    def _typical(self, path: str) -> Any:
        if path == "poll":
            return {"until": self.predicate, "interval_s": 1, "deadline_s": 60}
        return self.predicate if path == "poll.fail_when" else _VALUES[path]

    def _leaf_keys(self, form: str, label: str) -> JsonObject:
        call = {"as": label, "deadline_s": 1}
        forms: dict[str, JsonObject] = {
            "code": {"code": "(s) => ({})"},
            "judge": {"state": _STATE, "out": "Questions", "as": label},
            "pick": {"itemsPath": "x", "describe": "{item}", "instructions": _ASK, "as": label},
            "sift": {"itemsPath": "x", "out": "Questions", "as": label},
            "call:tool": {"via": "tool", "tool": self.tool, "out": "Any", **call},
            "call:executor": {"via": "executor", "code": "return {};", "out": "Any", **call},
            "call:shell": {"via": "shell", "command": "true", **call},
            "report": {"instructions": _ASK},
            "artifact:prose": {"type": "markdown", "instructions": _ASK},
            "artifact:file": {"type": "text", "path": "out.txt"},
        }
        return forms.get(form, {"instructions": _ASK, "out": "Any"})

    def _keys(self, form: str) -> JsonObject:
        a, b = self.node(self.leaf, "a"), self.node(self.leaf, "b")
        by_value = {"valuePath": "x", "branches": {"a": {"body": a}, "b": {"body": b}}}
        judged = {"a": {"criteria": "Yes.", "body": a}, "b": {"criteria": "No.", "body": b}}
        child = {**document_of(a), "input": {"schemaId": "Any"}}
        forms: dict[str, JsonObject] = {
            "chain": {"steps": [a]},
            "map": {"itemsPath": "x", "body": a, "as": "all"},
            "parallel": {"branches": [a, b]},
            "loop": {"body": a, "until": self.predicate, "maxIters": 1},
            "escalate": {"when": self.predicate, "kind": "k", "stage": "s", "summary": "Look."},
            "workflow": {"workflow": child, "input": {"x": []}, "out": "Any", "as": "child"},
            "route:value": by_value,
            "route:judged": {"state": _STATE, "instructions": _ASK, "branches": judged},
            "dispatch": by_value,
        }
        return forms[form]
