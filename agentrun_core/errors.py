"""Every failure that a load or a run can raise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

RetryClass = Literal["timeout", "http_5xx", "http_429", "connection", "exit"]
ProviderCode = Literal[
    "configuration",
    "auth",
    "rate_limited",
    "timeout",
    "aborted",
    "invalid_request",
    "invalid_response",
    "http",
    "connection",
    "outcome_unknown",
]


@dataclass(frozen=True, slots=True)
class Issue:
    """One finding about a document, at a JSON Pointer."""

    path: str
    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.path or '(document)'}: {self.message} [{self.code}]"


class WorkflowError(Exception):
    """The base of every failure.

    `summary` is safe to export. `detail` may quote data, so `redacted` leaves it out.
    """

    code: str = "workflow_failed"
    item_failure: bool = False
    """Whether a collecting map turns this failure into a row."""

    label: str | None = None
    """The failing node's label, with the prefixes of the workflows that invoked it."""
    stage: str | None = None
    execution_path: str | None = None
    source: str | None = None
    """Where the node was written, for a document compiled from other source."""

    _data_fields: ClassVar[tuple[str, ...]] = ()

    def __init__(self, summary: str, *, code: str | None = None, detail: str = "") -> None:
        super().__init__(summary)
        self.summary = summary
        self.detail = detail
        if code is not None:
            self.code = code

    def __str__(self) -> str:
        where = ""
        if self.execution_path is not None:
            source = f" ({self.source})" if self.source else ""
            where = f'step "{self.label}" at {self.execution_path}{source}: '
        separator = ":\n" if "\n" in self.detail else ": "
        if "\n" in self.summary:  # it ends in a list, or in a command to copy
            separator = "\ncause: "
        detail = separator + self.detail if self.detail else ""
        return f"[{self.code}] {where}{self.summary}{detail}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self.args, self.__dict__)

    def redacted(self) -> Self:
        """A copy with no cause, and no text or value that came from the run's data."""
        kept = {key: value for key, value in vars(self).items() if key not in self._data_fields}
        copy: Self = _restore(type(self), self.args, {**kept, "detail": ""})
        return copy

    def to_json(self) -> dict[str, Any]:
        located = {
            "label": self.label,
            "stage": self.stage,
            "execution_path": self.execution_path,
            "source": self.source,
            "item_failure": self.item_failure or None,
        }
        known = {key: value for key, value in located.items() if value is not None}
        return {"code": self.code, "message": str(self), **known}


def _restore(cls: type[WorkflowError], args: tuple[Any, ...], fields: dict[str, Any]) -> Any:
    error = cls.__new__(cls)
    error.args = args
    vars(error).update(fields)
    return error


def _listed(lines: Sequence[object]) -> str:
    return str(lines[0]) if len(lines) == 1 else "\n".join(f"  - {line}" for line in lines)


class FileError(WorkflowError):
    """A file is missing, too large or not in its format."""

    code = "file_invalid"


class WorkflowInvalidError(WorkflowError):
    code = "workflow_invalid"
    stage = "validate"

    def __init__(self, workflow_name: str, issues: Sequence[Issue]) -> None:
        super().__init__(
            f'workflow "{workflow_name}" is invalid:\n'
            + "\n".join(f"  - {issue}" for issue in issues)
        )
        self.workflow_name = workflow_name
        self.issues = tuple(issues)
        self.problems = tuple(map(str, issues))


class PinMismatchError(WorkflowError):
    code = "pin_mismatch"

    def __init__(self, expected: str, found: str) -> None:
        super().__init__(f"the document has pin {found}, but only pin {expected} may run")
        self.expected = expected
        self.found = found


class AdmissionError(WorkflowError):
    """The host lacks something that the document needs. No step has run."""

    code = "host_unsupported"
    stage = "admission"

    def __init__(self, workflow_name: str, issues: Sequence[Issue]) -> None:
        super().__init__(
            f'this host cannot run "{workflow_name}":\n'
            + "\n".join(f"  - {issue}" for issue in issues)
        )
        self.issues = tuple(issues)


class _SchemaError(WorkflowError):
    problems: tuple[str, ...]

    def __init__(self, summary: str, problems: Sequence[str]) -> None:
        super().__init__(summary, detail=_listed(problems))
        self.problems = tuple(problems)

    def redacted(self) -> Self:
        """Keeps the rules that were broken, which come from the schema and not from the data."""
        copy = super().redacted()
        rules = [problem.partition(": ")[0] for problem in self.problems if problem[:1] == "#"]
        copy.problems = tuple(dict.fromkeys(rules))
        copy.detail = ", ".join(copy.problems)
        return copy


class WorkflowInputInvalidError(_SchemaError):
    code = "input_invalid"
    stage = "input"


class WorkflowOutputInvalidError(_SchemaError):
    code = "output_invalid"
    item_failure = True


class WorkflowCodeError(WorkflowError):
    code = "code_transform_failed"
    item_failure = True


class WorkflowStateError(WorkflowError):
    code = "state_invalid"
    item_failure = True

    def __init__(self, summary: str, *, reason: str, path: str, detail: str = "") -> None:
        super().__init__(f"{summary} ({reason})", detail=detail)
        self.reason = reason
        self.path = path

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "reason": self.reason, "path": self.path}


class WorkflowVerificationError(WorkflowError):
    code = "WORKFLOW_VERIFICATION_FAILED"
    item_failure = True
    candidate: Any = None
    drives: Sequence[Any] = ()
    _data_fields = ("candidate", "drives")

    def __init__(self, summary: str, *, candidate: Any, drives: Sequence[Any]) -> None:
        super().__init__(summary)
        self.candidate = candidate
        self.drives = drives


class AdapterError(WorkflowError):
    """A host callable raised. The original is `__cause__`."""

    code = "adapter_failed"


class ItemFailure(WorkflowError):
    """Raised by a host callable for a failure that a collecting map may turn into a row."""

    item_failure = True

    def __init__(self, code: str, message: str) -> None:
        super().__init__("the host declared this step failed", code=code, detail=message)


_IMPLIED_CODES = {"timeout": "effect_timeout", "exit": "effect_exit"}


class EffectFailure(WorkflowError):
    """Raised by a tool for a failure that the document's `retry` can name.

    `changed=False` promises that the call changed nothing, so even a write may be sent again.
    """

    code = "effect_failed"
    item_failure = True

    def __init__(
        self,
        message: str,
        *,
        retry_class: RetryClass | None = None,
        code: str | None = None,
        changed: bool | None = None,
    ) -> None:
        if code is None and retry_class is not None:
            code = _IMPLIED_CODES.get(retry_class, "effect_transport")
        summary = f"the call failed with {retry_class}" if retry_class else "the call failed"
        super().__init__(summary, code=code, detail=message)
        self.retry_class = retry_class
        self.changed = retry_class != "http_429" if changed is None else changed


class ToolRefusedError(EffectFailure, KeyError):
    """A step reached for a tool or a path that it was not granted. Nothing was sent."""

    def __init__(self, message: str, *, code: str = "effect_not_granted") -> None:
        super().__init__(message, code=code, changed=False)
        self.summary = "the call was refused"


class EffectDeadlineExceededError(WorkflowError):
    code = "effect_deadline_exceeded"
    late_result: Any = None
    _data_fields = ("late_result",)

    def __init__(self, summary: str, *, late_result: Any) -> None:
        super().__init__(summary)
        self.late_result = late_result


class EffectOutcomeUnknownError(WorkflowError):
    """A write was sent, and nobody knows whether it happened."""

    code = "effect_outcome_unknown"

    def __init__(
        self,
        summary: str,
        *,
        interruption: str | None = None,
        attempt: int | None = None,
        idempotency_key: str | None = None,
        detail: str = "",
    ) -> None:
        super().__init__(summary, detail=detail)
        self.interruption = interruption
        self.attempt = attempt
        self.idempotency_key = idempotency_key


class UnsettledEffectsError(EffectOutcomeUnknownError):
    """A map or parallel stopped, and some of its other writes have unknown outcomes."""

    errors: Sequence[WorkflowError] = ()
    _data_fields = ("errors",)

    def __init__(self, errors: Sequence[WorkflowError]) -> None:
        listing = "\n".join(f"  - {error.redacted()}" for error in errors)
        super().__init__(f"stopped with writes of unknown outcome:\n{listing}")
        self.errors = tuple(errors)


class AgentInterruptedError(WorkflowError):
    """An agent wrote and then stopped before it submitted."""

    code = "agent_interrupted"


class ProviderError(WorkflowError):
    """Raised by a judge or a model adapter. Its code decides what the run does next."""

    def __init__(self, code: ProviderCode, message: str, *, reason: str | None = None) -> None:
        summary = f"the answer is invalid ({reason})" if reason else "the provider call failed"
        super().__init__(summary, code=code, detail=message)
        self.reason = reason
        self.item_failure = code not in ("auth", "configuration", "aborted", "outcome_unknown")


class LimitExceededError(WorkflowError):
    code = "limit_exceeded"

    def __init__(self, limit: str, value: float, setting: str) -> None:
        super().__init__(f"reached the {limit} limit of {value:g}; to allow more, raise {setting}")
        self.limit = limit
        self.value = value
        self.setting = setting


class RunCancelledError(WorkflowError):
    code = "cancelled"


class JournalError(WorkflowError):
    """The journal cannot be used: it is unavailable, damaged, or belongs to other work."""

    code = "journal_unavailable"


class DeliveryError(WorkflowError):
    code = "delivery_failed"
    stage = "delivery"
