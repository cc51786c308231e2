"""The public names. Import them from `agentrun_core`."""

from agentrun_core.admission.validation import Validation, validate_document
from agentrun_core.admission.workflow import Workflow, load_workflow
from agentrun_core.authoring import define_workflow, step
from agentrun_core.document.inspection import inspect_document
from agentrun_core.document.json_text import canonical_json, pin_of
from agentrun_core.errors import (
    AdapterError,
    AdmissionError,
    AgentInterruptedError,
    DeliveryError,
    EffectDeadlineExceededError,
    EffectFailure,
    EffectOutcomeUnknownError,
    FileError,
    Issue,
    ItemFailure,
    JournalError,
    LimitExceededError,
    PinMismatchError,
    ProviderError,
    RunCancelledError,
    ToolRefusedError,
    WorkflowCodeError,
    WorkflowError,
    WorkflowInputInvalidError,
    WorkflowInvalidError,
    WorkflowOutputInvalidError,
    WorkflowStateError,
    WorkflowVerificationError,
)
from agentrun_core.execution.observers import Event, Observer, Visit
from agentrun_core.execution.program import Slice
from agentrun_core.execution.result import RunResult, read_result
from agentrun_core.execution.run import arun_workflow, run_workflow
from agentrun_core.host.host import Host, Provider
from agentrun_core.host.limits import Limits, Usage
from agentrun_core.host.policy import HookContext, Policy
from agentrun_core.host.requests import (
    AgentRequest,
    Approval,
    CodeRequest,
    Escalation,
    ExecutorRequest,
    JudgeRequest,
    Review,
    ShellRequest,
)
from agentrun_core.host.storage import ArtifactStorage, FolderStorage
from agentrun_core.host.tools import CallInfo, GrantedTool, Tool, current_call
from agentrun_core.journal.recovery import Recovery
from agentrun_core.journal.status import RunStatus
from agentrun_core.journal.stores import JournalStore, MemoryStore, SqliteStore

__all__ = [
    "AdapterError",
    "AdmissionError",
    "AgentInterruptedError",
    "AgentRequest",
    "Approval",
    "ArtifactStorage",
    "CallInfo",
    "CodeRequest",
    "DeliveryError",
    "EffectDeadlineExceededError",
    "EffectFailure",
    "EffectOutcomeUnknownError",
    "Escalation",
    "Event",
    "ExecutorRequest",
    "FileError",
    "FolderStorage",
    "GrantedTool",
    "HookContext",
    "Host",
    "Issue",
    "ItemFailure",
    "JournalError",
    "JournalStore",
    "JudgeRequest",
    "LimitExceededError",
    "Limits",
    "MemoryStore",
    "Observer",
    "PinMismatchError",
    "Policy",
    "Provider",
    "ProviderError",
    "Recovery",
    "Review",
    "RunCancelledError",
    "RunResult",
    "RunStatus",
    "ShellRequest",
    "Slice",
    "SqliteStore",
    "Tool",
    "ToolRefusedError",
    "Usage",
    "Validation",
    "Visit",
    "Workflow",
    "WorkflowCodeError",
    "WorkflowError",
    "WorkflowInputInvalidError",
    "WorkflowInvalidError",
    "WorkflowOutputInvalidError",
    "WorkflowStateError",
    "WorkflowVerificationError",
    "arun_workflow",
    "canonical_json",
    "current_call",
    "define_workflow",
    "inspect_document",
    "load_workflow",
    "pin_of",
    "read_result",
    "run_workflow",
    "step",
    "validate_document",
]
