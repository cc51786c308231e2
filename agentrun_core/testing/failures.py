"""A failure as a script entry, and back again."""

from __future__ import annotations

from agentrun_core import errors
from agentrun_core.document.near_miss import did_you_mean
from agentrun_core.document.values import JsonObject
from agentrun_core.execution.fan_out import is_item_failure

_TYPES = {
    name: kind
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, errors.WorkflowError) and name[0] != "_"
}
_FIELDS = ("code", "summary", "detail", "retry_class", "changed", "reason", "path")


def entry_for(error: errors.WorkflowError) -> JsonObject:
    """Any runner can read `throw` and its flags. `error` lets ours raise the very same failure."""
    entry: JsonObject = {"throw": error.detail or error.summary}
    if isinstance(error, errors.EffectOutcomeUnknownError):
        entry["unknown"] = True
    elif is_item_failure(error):
        entry["itemFailure"] = error.code
    kind = next(kind for kind in type(error).__mro__ if kind in _TYPES.values())
    fields = {name: getattr(error, name, None) for name in _FIELDS}
    known = {name: value for name, value in fields.items() if isinstance(value, str | bool)}
    return {**entry, "error": {"type": kind.__name__, **known}}


def fault_in(exact: object) -> str | None:
    """What is wrong with an entry's `error`."""
    if not isinstance(exact, dict) or not all(isinstance(v, str | bool) for v in exact.values()):
        return "should be an object of strings and booleans"
    if (name := str(exact.get("type"))) not in _TYPES:
        return f'has the unknown type "{name}"{did_you_mean(name, _TYPES)}'
    return None


def failure_of(entry: JsonObject) -> errors.WorkflowError:
    message, code = str(entry["throw"]), entry.get("itemFailure")
    if exact := entry.get("error"):
        return _restored(exact, message, collectable=bool(code))
    if entry.get("unknown"):
        summary = "the script lost this call's outcome"
        return errors.EffectOutcomeUnknownError(summary, detail=message)
    if code:
        return errors.ItemFailure(str(code), message)
    return errors.AdapterError("the script fails this step", detail=message)


def _restored(exact: JsonObject, message: str, *, collectable: bool) -> errors.WorkflowError:
    kind = _TYPES[exact["type"]]
    error: errors.WorkflowError
    if kind is errors.EffectFailure:
        error = errors.EffectFailure(message, retry_class=exact.get("retry_class"))
    else:
        error = kind.__new__(kind)  # each type has a constructor of its own
        errors.WorkflowError.__init__(error, "the script fails this step", detail=message)
        vars(error).update(problems=(), retry_class=None, changed=False, reason=None, path=None)
    vars(error).update({name: exact[name] for name in _FIELDS if name in exact})
    error.item_failure = collectable
    return error
