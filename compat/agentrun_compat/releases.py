"""The feature table of the reference interpreter. Every `dsl@beta.N` is read off it.

It is written out rather than derived from our models: a field that we add must not pass for one
that other hosts have. A test holds the two together.
"""

from __future__ import annotations

from typing import Final

from agentrun_compat.behaviours import BEHAVIOURS
from agentrun_compat.row import Row
from agentrun_compat.vocabulary import Feature

UNDOCUMENTED: Final = (6, 7, 22, 24, 25)
"""Releases that the changelog skips."""
LAST_PI: Final = 35
PI_THINKS_MEDIUM_FROM: Final = 19


def release_name(release: int) -> str:
    return f"dsl@beta.{release}"


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _fields(owners: str, keys: str) -> tuple[str, ...]:
    return tuple(f"{owner}.{key}" for owner in owners.split() for key in keys.split())


_LABELLED = (
    "code agent decide extract report artifact map parallel loop escalate call workflow "
    "judge pick sift route"
)
_PROVIDER_KEYS = "provider model evidence timeoutMs images"
_FIRST_FIELDS = (
    *_fields(_LABELLED, "label"),
    *_fields("agent decide extract report artifact call judge pick sift route", "requires"),
    *_fields("code agent decide extract map call workflow judge pick sift route", "as"),
    *_fields("agent decide extract report artifact", "instructions state sopSection tools"),
    *_fields("agent decide extract report artifact", "effort thinking"),
    *_fields("agent decide extract", "out tier verify verify.out verify.state verify.maxDrives"),
    *_fields("agent decide extract", "verify.override verify.override.below"),
    *_fields("chain", "steps"),
    *_fields("code", "code"),
    *_fields("agent", "budget"),
    *_fields("decide", "samples voteField"),
    *_fields("artifact", "type path"),
    *_fields("map", "itemsPath body resultPath maxConcurrency"),
    *_fields("parallel", "branches"),
    *_fields("loop", "body until maxIters"),
    *_fields("escalate", "when kind stage summary"),
    *_fields("workflow", "workflow input out"),
    *_fields("route", "state instructions branches branches.criteria branches.body"),
    *_fields("route", "unsure unsure.branch unsure.gte"),
    *_fields("judge", "state out"),
    *_fields("pick", "itemsPath describe instructions state allowNone"),
    *_fields("sift", "itemsPath out describe state keep keep.path keep.gte"),
    *_fields("call", "via deadline_s where out tool args code input command env produces"),
    *_fields("call", "retry retry.attempts retry.backoff_s retry.on"),
    *_fields("call", "retry.on=timeout retry.on=connection retry.on=exit"),
    *_fields("call", "retry.on=http_5xx retry.on=http_429"),
    *_fields("call", "poll poll.until poll.fail_when poll.interval_s poll.deadline_s"),
    *_fields("field_equals field_true in count_gte gte lt empty", "path"),
    *_fields("count_gte gte lt", "n"),
    *_fields("field_equals", "value"),
    *_fields("in", "values"),
    *_fields("no_new_items", "key"),
    *_fields("ask", "instructions state criteria criteria.true criteria.false gte"),
)
_FIRST_PREDICATES = "field_equals field_true in count_gte gte lt empty no_new_items ask"
_FAILURE_CODES = (
    "effect_timeout effect_exit effect_transport effect_not_granted effect_produces_missing "
    "effect_path_escape effect_code_unsafe output_invalid state_invalid effect_unknown_transport"
)
_TEST_IN_CODE = "make the test in a code node, and read its result with field_true"
_NO_PROVIDER = "remove it, and choose the judge in the host's own settings"

_SYNTAX = (
    Row(1, "The 17 node kinds", "node_kinds", _words(f"chain {_LABELLED}")),
    Row(1, "The first nine predicates", "predicates", _words(_FIRST_PREDICATES), fix=_TEST_IN_CODE),
    Row(
        1,
        "Calls via `tool`, `executor` and `shell`",
        "transports",
        _words("tool executor shell"),
        fix="do the work through a transport that the host has, such as one of its tools",
    ),
    Row(1, "Every field that is not listed below", "fields", _FIRST_FIELDS),
    Row(4, "`metadata` on any node", "fields", _fields(f"chain {_LABELLED}", "metadata")),
    Row(
        8,
        "Agent `budget_usd`",
        "fields",
        ("agent.budget_usd",),
        fix="remove it, and cap spending in the host",
    ),
    Row(
        8,
        "Agent `context`",
        "fields",
        _fields("agent", "context context=fresh context=fork"),
        fix="remove context; pass what a fork would have inherited in state",
    ),
    Row(
        8,
        "Loop `expect_iters`",
        "fields",
        ("loop.expect_iters",),
        fix="remove it; it is only a pricing hint",
    ),
    Row(
        8,
        "Failure codes in `retry.on`",
        "fields",
        tuple(f"call.retry.on={code}" for code in _FAILURE_CODES.split()),
        fix="list only the classes timeout, http_5xx, http_429, connection and exit",
    ),
    Row(
        10,
        "Route by value: `valuePath`, `otherwise`",
        "fields",
        _fields("route", "valuePath otherwise"),
        fix="use a judged route, with state and instructions; or choose the result in a code node",
    ),
    Row(
        19,
        "Map `onItemFailure`, `failedAs`",
        "fields",
        _fields("map", "onItemFailure failedAs"),
        fix="remove both; one failed item then stops the map",
    ),
    Row(
        28,
        "Agent `max_turns`",
        "fields",
        ("agent.max_turns",),
        fix="remove it, and cap turns in the host",
    ),
    Row(
        29, "Predicates `field_type`, `not`", "predicates", ("field_type", "not"), fix=_TEST_IN_CODE
    ),
    Row(29, "", "fields", _words("field_type.path field_type.type not.of")),
    Row(
        29,
        "`provider`, `model`, `evidence`, `timeoutMs`, `images` on judge, pick, sift and route",
        "fields",
        _fields("judge pick sift route", _PROVIDER_KEYS),
        fix=_NO_PROVIDER,
    ),
    # Unknown keys are refused on nodes only, so in a predicate these pass unread.
    Row(
        29,
        "The same five fields on `ask`",
        "fields",
        _fields("ask", _PROVIDER_KEYS),
        severity="differs",
        otherwise="the key is ignored, and the default judge answers",
        fix=_NO_PROVIDER,
    ),
    Row(
        38,
        "`guard`",
        "fields",
        _fields("agent decide extract code call workflow judge pick sift", "guard"),
        last=42,
        fix="remove it, and test the result with an escalate node after this one",
    ),
    Row(39, "Predicate `quote_missing`", "predicates", ("quote_missing",), fix=_TEST_IN_CODE),
    Row(39, "", "fields", _fields("quote_missing", "path field pages")),
    Row(
        None,
        "The `dispatch` node",
        "node_kinds",
        ("dispatch",),
        unconfirmed=range(5, 10),
        fix='write it as "node": "route" with valuePath, which needs dsl@beta.10',
    ),
)

ROWS: Final = (*_SYNTAX, *BEHAVIOURS)
"""A row without a title holds the fields of the predicates in the row before it."""
ROW_OF: Final = {Feature(row.section, name): row for row in ROWS for name in row.names}

BOUNDS_LIFTED: Final = 8
EARLY_BOUNDS: Final = {
    "loop.maxIters": 20,
    "call.deadline_s": 3600,
    "call.retry.attempts": 5,
    "call.retry.backoff_s": 60,
    "call.poll.interval_s": 300,
    "call.poll.deadline_s": 7200,
    **dict.fromkeys(_fields("agent decide extract", "verify.maxDrives"), 4),
}
