"""Documents and stand-in hosts for the compatibility tests."""

from agentrun_compat import check
from agentrun_core.admission.validation import validate_document
from support.documents import call, code, gate, is_true, node

YES = is_true("done")


def judge(label="check", **fields):
    defaults = {"state": {"text": "a photo"}, "out": "YesNo", "as_": label}
    return node("judge", label, **{**defaults, **fields})


def sift(label="screen", **fields):
    return node("sift", label, itemsPath="items", out="YesNo", as_=label, **fields)


def loop(label="again", **fields):
    return node("loop", label, **{"body": noop(), "until": YES, "maxIters": 2, **fields})


def noop(label="noop", **fields):
    return code(label, "s => ({})", **fields)


def by_value(first=None, second=None, kind="route", **fields):
    branches = {"a": {"body": first or noop("a")}, "b/c": {"body": second or noop("b")}}
    return node(kind, "choose", valuePath="which", branches=branches, **fields)


def polled(**fields):
    return call("get", poll={"until": YES, "interval_s": 1, "deadline_s": 60, **fields})


def shell(label="run", **fields):
    return node("call", label, via="shell", command="true", as_=label, deadline_s=5, **fields)


def when(predicate, **fields):
    return gate("gate", {"predicate": predicate, **fields})


def blockers(document, target):
    """The feature and severity of each finding that makes the document incompatible."""
    return [(f.feature, f.severity) for f in check(document, target).findings if f.blocks]


def is_valid(document):
    return validate_document(document, check_code=False).ok
