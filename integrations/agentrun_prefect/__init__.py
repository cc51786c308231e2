"""Workflow v2 documents as Prefect flows."""

from agentrun_prefect.approval import ask_in_ui
from agentrun_prefect.flows import WorkflowFlow, run_as_flow, to_flow
from agentrun_prefect.options import PrefectOptions, StepOptions
from agentrun_prefect.recovery import get_result, reconcile, status
from agentrun_prefect.remote_children import child_workflow
from agentrun_prefect.running import arun_in_flow, run_in_flow
from agentrun_prefect.secrets import with_secrets
from agentrun_prefect.store import FlowRunStore

__all__ = [
    "FlowRunStore",
    "PrefectOptions",
    "StepOptions",
    "WorkflowFlow",
    "arun_in_flow",
    "ask_in_ui",
    "child_workflow",
    "get_result",
    "reconcile",
    "run_as_flow",
    "run_in_flow",
    "status",
    "to_flow",
    "with_secrets",
]
